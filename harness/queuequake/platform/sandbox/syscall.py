"""A trapped system call, as a handler sees it."""

from collections.abc import Callable

from queuequake.platform.sandbox.tracees import TracedThread

type ExitCallback = Callable[[int], int | None]

# Scratch memory is on the thread's stack, below the x86-64 red zone. Go keeps 800 bytes free below the last
# frame that checked for overflow, and its system call wrappers use about 300 of them.
SCRATCH_SIZE = 256
_RED_ZONE_SIZE = 128


class Syscall:
    """`arguments` are unsigned, and stay as the tracee passed them."""

    def __init__(self, thread: TracedThread, name: str) -> None:
        registers = thread.registers
        self.name = name
        self.arguments = registers.get_arguments()
        self.tid = thread.tid
        self.pid = thread.process.pid
        self.actor = thread.process.actor
        self.read_memory = thread.process.read_memory
        self.write_memory = thread.process.write_memory
        self._registers = registers
        self._replacements: dict[int, int] = {}
        self._exit_callbacks: list[ExitCallback] = []
        self._scratch_size = 0
        self._result: int | None = None

    @property
    def is_skipped(self) -> bool:
        return self._result is not None

    def replace_argument(self, index: int, value: int) -> None:
        """Pass `value` to the kernel. The tracee's register is restored when the call exits."""
        self._replacements[index] = value

    def write_scratch(self, data: bytes) -> int:
        """Copy `data` into the tracee for the duration of the call, and return its address."""
        self._scratch_size += -(-len(data) // 8) * 8
        if self._scratch_size > SCRATCH_SIZE:
            raise ValueError(f"{self.name} needs {self._scratch_size} bytes of scratch, over {SCRATCH_SIZE}")
        stack_pointer: int = self._registers.values[self._registers.architecture.stack_register]
        address = (stack_pointer & ~7) - _RED_ZONE_SIZE - self._scratch_size
        self.write_memory(address, data)
        return address

    def skip(self, result: int) -> None:
        """Return `result` to the tracee without running the call, later handlers or exit callbacks."""
        self._result = result

    def fail(self, errno: int) -> None:
        self.skip(-errno)

    def on_exit(self, callback: ExitCallback) -> None:
        """Call `callback` with the kernel's signed result. Unless it returns None, that is the new result.

        A result from -512 to -516 means that a signal interrupted the call, which may be trapped again.
        """
        self._exit_callbacks.append(callback)

    def apply_entry_changes(self) -> bool:
        """Store the handlers' changes in the registers. Returns whether the call must stop at its exit."""
        registers = self._registers
        if self._result is not None:
            registers.cancel_syscall(self._result)
            registers.store()
            return False
        if self._replacements:
            for index, value in self._replacements.items():
                registers.values[registers.architecture.argument_registers[index]] = value
            registers.store()
        return bool(self._replacements or self._exit_callbacks)

    def apply_exit_changes(self) -> None:
        registers = self._registers
        registers.load()
        result = registers.get_result()
        for callback in self._exit_callbacks:
            try:
                new_result = callback(result)
            except OSError as error:
                new_result = get_error_result(error)
            result = result if new_result is None else new_result
        for index in self._replacements:
            registers.values[registers.architecture.argument_registers[index]] = self.arguments[index]
        # Last, because arm64 returns the result in the register of the first argument.
        registers.values[registers.architecture.result_register] = result
        registers.store()


def get_error_result(error: OSError) -> int:
    """Return the system call result for `error`, or raise it again if it has no errno."""
    if not error.errno:
        raise error
    return -error.errno
