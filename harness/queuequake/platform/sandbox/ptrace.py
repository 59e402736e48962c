"""The ptrace(2) requests that the supervisor uses. A killed tracee gives ProcessLookupError."""

import ctypes

from queuequake.platform.linux import check_errno, libc
from queuequake.platform.syscalls import Architecture

CONT, SYSCALL, INTERRUPT, LISTEN = 7, 24, 0x4207, 0x4208
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = 1, 2, 3, 4, 7, 128
SYSCALL_STOP_SIGNAL = 0x85  # SIGTRAP | 0x80
WAIT_ALL = 0x40000000  # __WALL

_GETEVENTMSG, _GETREGSET, _SETREGSET, _SEIZE = 0x4201, 0x4204, 0x4205, 0x4206
_O_TRACESYSGOOD, _O_EXITKILL = 1, 1 << 20
_TRACED_EVENTS = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP)
_OPTIONS = _O_TRACESYSGOOD | _O_EXITKILL | sum(1 << event for event in _TRACED_EVENTS)
_NT_PRSTATUS = 1

_ptrace = libc.ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_IoVector = ctypes.c_size_t * 2


def seize_process(pid: int) -> None:
    """Trace `pid` and its future descendants. The kernel kills them all when the tracer exits."""
    check_errno(_ptrace(_SEIZE, pid, 0, _OPTIONS))


def send_request(request: int, tid: int, signal_number: int = 0) -> None:
    check_errno(_ptrace(request, tid, 0, signal_number))


def get_event_message(tid: int) -> int:
    message = ctypes.c_ulong()
    check_errno(_ptrace(_GETEVENTMSG, tid, 0, ctypes.byref(message)))
    return message.value


class Registers:
    """A copy of a stopped thread's registers, as unsigned `values`."""

    __slots__ = ("_tid", "_vector", "architecture", "values")

    def __init__(self, tid: int, architecture: Architecture) -> None:
        self._tid = tid
        self.architecture = architecture
        self.values = (ctypes.c_uint64 * architecture.register_count)()
        self._vector = _IoVector(ctypes.addressof(self.values), ctypes.sizeof(self.values))

    def load(self) -> None:
        check_errno(_ptrace(_GETREGSET, self._tid, _NT_PRSTATUS, self._vector))

    def store(self) -> None:
        check_errno(_ptrace(_SETREGSET, self._tid, _NT_PRSTATUS, self._vector))

    def get_syscall_number(self) -> int:
        # The kernel reads only the low 32 bits.
        return int(self.values[self.architecture.number_register] & 0xFFFFFFFF)

    def get_arguments(self) -> tuple[int, ...]:
        return tuple([self.values[index] for index in self.architecture.argument_registers])

    def get_result(self) -> int:
        return ctypes.c_int64(self.values[self.architecture.result_register]).value

    def cancel_syscall(self, result: int) -> None:
        """After `store`, the kernel neither runs nor restarts the current call, which returns `result`."""
        self.values[self.architecture.result_register] = result
        if (regset := self.architecture.number_regset) is None:
            self.values[self.architecture.number_register] = -1
        else:
            number = ctypes.c_int(-1)
            vector = _IoVector(ctypes.addressof(number), ctypes.sizeof(number))
            check_errno(_ptrace(_SETREGSET, self._tid, regset, vector))
