"""The system calls that sleep with a timeout: where the timeout is, and what they return when it expires."""

import errno
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from queuequake.platform import linux
from queuequake.platform.sandbox.clock.timeline import MICROSECOND, MILLISECOND, SECOND, VIRTUAL_CLOCK_IDS
from queuequake.platform.sandbox.tracees import TracedProcess
from queuequake.platform.seccomp import ArgumentCondition, Rule, has_any_flag, is_not_null

type Arguments = Sequence[int]

ABSOLUTE_TIME_FLAG = 1  # TIMER_ABSTIME and TFD_TIMER_ABSTIME
_FUTEX_COMMAND_MASK, _FUTEX_CLOCK_REALTIME = 0x7F, 256
_FUTEX_WAIT, _FUTEX_LOCK_PI = 0, 6
# With FUTEX_WAIT_BITSET, FUTEX_WAIT_REQUEUE_PI and FUTEX_LOCK_PI2.
_FUTEX_ABSOLUTE_COMMANDS = (_FUTEX_LOCK_PI, 9, 11, 13)
_TIME_PAIR = struct.Struct("qq")


class TimeFormat(Enum):
    """A struct of seconds and a fraction. The value is the fraction's unit in nanoseconds."""

    TIMESPEC = 1
    TIMEVAL = MICROSECOND

    def read(self, process: TracedProcess, address: int) -> int:
        seconds, fraction = _TIME_PAIR.unpack(process.read_memory(address, _TIME_PAIR.size))
        if seconds < 0 or not 0 <= fraction * self._value_ < SECOND:
            raise OSError(errno.EINVAL, f"invalid {self.name.lower()}: {seconds}, {fraction}")
        return int(seconds * SECOND + fraction * self._value_)

    def encode(self, nanoseconds: int) -> bytes:
        seconds, fraction = divmod(max(nanoseconds, 0), SECOND)
        return _TIME_PAIR.pack(min(seconds, (1 << 63) - 1), fraction // self._value_)


@dataclass(frozen=True, slots=True)
class WaitSpec:
    timeout_index: int
    time_format: TimeFormat | None = TimeFormat.TIMESPEC  # None for an int of milliseconds
    timeout_errno: int = 0
    # The argument that points to where the kernel stores the remaining time.
    remaining_index: int | None = None
    # Whether it waits for descriptors, and so may be woken and sleep again without returning.
    is_polling: bool = False
    has_fd_sets: bool = False
    # Returns the clock of a timeout that is an absolute deadline, or None for a relative one.
    get_clock_id: Callable[[Arguments], int | None] = lambda _: None
    is_timed: Callable[[Arguments], bool] = lambda _: True


def _get_futex_clock_id(arguments: Arguments) -> int | None:
    command = arguments[1] & _FUTEX_COMMAND_MASK
    if command not in _FUTEX_ABSOLUTE_COMMANDS:
        return None
    is_wall_clock = command == _FUTEX_LOCK_PI or arguments[1] & _FUTEX_CLOCK_REALTIME
    return time.CLOCK_REALTIME if is_wall_clock else time.CLOCK_MONOTONIC


def to_int(argument: int) -> int:
    """Return the C int in the low half of a register."""
    return (argument & 0x7FFFFFFF) - (argument & 0x80000000)


_MESSAGE_QUEUE_WAIT = WaitSpec(4, timeout_errno=errno.ETIMEDOUT, get_clock_id=lambda _: time.CLOCK_REALTIME)
WAIT_SPECS = {
    "poll": WaitSpec(2, None, is_polling=True),
    "ppoll": WaitSpec(2, remaining_index=2, is_polling=True),
    "epoll_wait": WaitSpec(3, None, is_polling=True),
    "epoll_pwait": WaitSpec(3, None, is_polling=True),
    "epoll_pwait2": WaitSpec(3, is_polling=True),
    "select": WaitSpec(4, TimeFormat.TIMEVAL, remaining_index=4, is_polling=True, has_fd_sets=True),
    "pselect6": WaitSpec(4, remaining_index=4, is_polling=True, has_fd_sets=True),
    "nanosleep": WaitSpec(0, remaining_index=1),
    "clock_nanosleep": WaitSpec(
        2,
        remaining_index=3,
        get_clock_id=lambda arguments: to_int(arguments[0]) if arguments[1] & ABSOLUTE_TIME_FLAG else None,
        is_timed=lambda arguments: to_int(arguments[0]) in VIRTUAL_CLOCK_IDS,
    ),
    "futex": WaitSpec(
        3,
        timeout_errno=errno.ETIMEDOUT,
        get_clock_id=_get_futex_clock_id,
        is_timed=lambda arguments: (
            arguments[1] & _FUTEX_COMMAND_MASK in (_FUTEX_WAIT, *_FUTEX_ABSOLUTE_COMMANDS)
        ),
    ),
    "futex_wait": WaitSpec(
        4, timeout_errno=errno.ETIMEDOUT, get_clock_id=lambda arguments: to_int(arguments[5])
    ),
    "futex_waitv": WaitSpec(
        3, timeout_errno=errno.ETIMEDOUT, get_clock_id=lambda arguments: to_int(arguments[4])
    ),
    "mq_timedsend": _MESSAGE_QUEUE_WAIT,
    "mq_timedreceive": _MESSAGE_QUEUE_WAIT,
    "rt_sigtimedwait": WaitSpec(2, timeout_errno=errno.EAGAIN),
    "semtimedop": WaitSpec(3, timeout_errno=errno.EAGAIN),
    "io_getevents": WaitSpec(4),
    "io_pgetevents": WaitSpec(4),
}

# The kernel would compare an absolute deadline with the real clock, so these calls are trapped.
ABSOLUTE_WAIT_RULES = (
    Rule("clock_nanosleep", (has_any_flag(1, ABSOLUTE_TIME_FLAG),)),
    *(
        Rule("futex", (ArgumentCondition(1, command, _FUTEX_COMMAND_MASK), is_not_null(3)))
        for command in _FUTEX_ABSOLUTE_COMMANDS
    ),
    *(
        Rule(name, (is_not_null(WAIT_SPECS[name].timeout_index),))
        for name in ("futex_wait", "futex_waitv", "mq_timedsend", "mq_timedreceive")
    ),
)


@dataclass(slots=True)
class Wait:
    """One thread's sleep with a timeout. Times are on the virtual CLOCK_MONOTONIC."""

    name: str
    arguments: tuple[int, ...]
    spec: WaitSpec
    deadline: int
    duration: int
    # The timeline's offset when it began. Until that changes, the kernel's own timer is right.
    offset: int | None
    clock_id: int | None = None  # of an absolute deadline
    # If it cannot be told apart from an earlier wait, `deadline` is that one's, and this is its own.
    latest_deadline: int | None = None


def read_relative_timeout(process: TracedProcess, spec: WaitSpec, arguments: Arguments) -> int | None:
    """Return the timeout in nanoseconds, or None if the call waits indefinitely."""
    argument = arguments[spec.timeout_index]
    if spec.time_format is None:
        return None if to_int(argument) < 0 else to_int(argument) * MILLISECOND
    return spec.time_format.read(process, argument) if argument and spec.is_timed(arguments) else None


def write_remaining_time(process: TracedProcess, wait: Wait, now: int) -> None:
    """Correct the remaining time that the kernel has stored for an interrupted call, from the real clock."""
    spec = wait.spec
    address = 0 if spec.remaining_index is None else wait.arguments[spec.remaining_index]
    if address and spec.time_format and wait.clock_id is None:
        process.write_memory(address, spec.time_format.encode((wait.latest_deadline or wait.deadline) - now))


def write_timeout_outputs(process: TracedProcess, wait: Wait) -> int:
    """Change the outputs of an interrupted call to those of one that timed out, and return its result."""
    if wait.latest_deadline:
        # The caller computes its timeout again, which is right whichever of the two waits this is.
        return -errno.EINTR
    if wait.spec.has_fd_sets:
        fd_count = to_int(wait.arguments[0])
        if fd_count > 64:  # the kernel reads no more than the size of the descriptor table, at least 64
            fd_count = min(fd_count, int(linux.read_status(process.pid)["FDSize"]))
        for address in filter(None, wait.arguments[1:4]):
            process.write_memory(address, bytes(-(-fd_count // 64) * 8))
    return -wait.spec.timeout_errno
