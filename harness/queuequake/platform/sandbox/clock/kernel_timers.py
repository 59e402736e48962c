"""POSIX timers and timerfds. Only the kernel can expire them, so an armed one prevents jumps."""

import math
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from queuequake.platform.sandbox.clock.timeline import MILLISECOND, VIRTUAL_CLOCK_IDS, Timeline
from queuequake.platform.sandbox.clock.waits import ABSOLUTE_TIME_FLAG, TimeFormat, to_int
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess
from queuequake.platform.seccomp import Rule

KERNEL_TIMER_RULES = (Rule("timer_settime"), Rule("timer_delete"), Rule("timerfd_settime"))
_MAX_LATENESS = 10 * MILLISECOND  # of the kernel's timer interrupt


@dataclass(frozen=True, slots=True)
class KernelTimer:
    process: TracedProcess
    is_timerfd: bool
    id: int  # the descriptor of a timerfd

    def read_clock_id(self) -> int | None:
        """Return its clock, or None if it does not exist."""
        pid = self.process.pid
        if self.is_timerfd:
            path, pattern = f"/proc/{pid}/fdinfo/{self.id}", r"^clockid:\s*(\d+)"
        else:
            path, pattern = f"/proc/{pid}/timers", rf"^ID: {self.id}\n(?:.*\n)*?ClockID: (-?\d+)"
        if self.is_timerfd and not os.path.lexists(path):
            return None
        match = re.search(pattern, self.process.access_proc(Path(path).read_text), re.MULTILINE)
        return int(match[1]) if match else None


class KernelTimers:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._expiries: dict[KernelTimer, float] = {}  # on the real CLOCK_MONOTONIC; infinite if periodic

    def handle_syscall(self, call: Syscall, process: TracedProcess) -> None:
        timer = KernelTimer(process, call.name == "timerfd_settime", to_int(call.arguments[0]))
        if call.name == "timer_delete":
            self._expiries.pop(timer, None)
            return
        _, flags, address, *_ = call.arguments
        if not address or (clock_id := timer.read_clock_id()) not in VIRTUAL_CLOCK_IDS:
            return
        assert clock_id is not None
        interval, delay = (TimeFormat.TIMESPEC.read(process, address + index) for index in (0, 16))
        self._expiries.pop(timer, None)
        if not delay:
            return
        if flags & ABSOLUTE_TIME_FLAG:
            # At least 1, because 0 would disarm it.
            deadline = max(delay - self._timeline.get_clock_offset(clock_id, process.actor), 1)
            value = b"".join(map(TimeFormat.TIMESPEC.encode, (interval, deadline)))
            call.replace_argument(2, call.write_scratch(value))
            delay = deadline - time.clock_gettime_ns(clock_id)

        def record_expiry(result: int) -> None:
            if not result:
                self._expiries[timer] = math.inf if interval else time.monotonic_ns() + delay + _MAX_LATENESS

        call.on_exit(record_expiry)

    def find_armed_timer(self) -> KernelTimer | None:
        for timer, expiry in list(self._expiries.items()):
            is_open = not timer.is_timerfd or "timerfd" in timer.process.read_fd_target(timer.id)
            if is_open and expiry > time.monotonic_ns():
                return timer
            del self._expiries[timer]
        return None

    def remove_timers(self, process: TracedProcess, *, keep_timerfds: bool = False) -> None:
        for timer in list(self._expiries):
            if timer.process is process and not (timer.is_timerfd and keep_timerfds):
                del self._expiries[timer]
