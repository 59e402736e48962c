"""ITIMER_REAL on virtual time. The supervisor keeps each process's timer, and the kernel never sees it."""

import os
import signal
from contextlib import suppress

from queuequake.platform.sandbox.clock.timeline import MICROSECOND, SECOND, Timeline
from queuequake.platform.sandbox.clock.waits import TimeFormat
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess
from queuequake.platform.seccomp import ArgumentCondition, Rule

ALARM_RULES = (
    Rule("alarm"),
    *(Rule(name, (ArgumentCondition(0, signal.ITIMER_REAL),)) for name in ("setitimer", "getitimer")),
)


class Alarms:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.deadlines: dict[TracedProcess, int] = {}
        self._intervals: dict[TracedProcess, int] = {}

    def handle_syscall(self, call: Syscall, process: TracedProcess) -> None:
        now, encode = self._timeline.get_time(), TimeFormat.TIMEVAL.encode
        remaining = max(self.deadlines[process] - now, MICROSECOND) if process in self.deadlines else 0
        previous_value = encode(self._intervals.get(process, 0)) + encode(remaining)
        result = 0
        if call.name == "getitimer":
            call.write_memory(call.arguments[1], previous_value)
        elif call.name == "alarm":
            self._set_timer(process, now, (call.arguments[0] & 0xFFFFFFFF) * SECOND, 0)
            # Rounded to the nearest second, but not to 0.
            result = remaining and max((remaining + SECOND // 2) // SECOND, 1)
        else:
            _, new_address, old_address, *_ = call.arguments
            interval = new_address and TimeFormat.TIMEVAL.read(process, new_address)
            delay = new_address and TimeFormat.TIMEVAL.read(process, new_address + 16)
            self._set_timer(process, now, delay, interval)
            if old_address:
                call.write_memory(old_address, previous_value)
        call.skip(result)

    def fire_due_alarms(self, now: int) -> bool:
        """Send SIGALRM for each timer that is due, and return whether there was one."""
        due = [(process, deadline) for process, deadline in self.deadlines.items() if deadline <= now]
        for process, deadline in due:
            interval = self._intervals[process]
            self._set_timer(process, now, interval and interval - (now - deadline) % interval, interval)
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGALRM)
        return bool(due)

    def cancel_timer(self, process: TracedProcess) -> None:
        self.deadlines.pop(process, None)
        self._intervals.pop(process, None)

    def _set_timer(self, process: TracedProcess, now: int, delay: int, interval: int) -> None:
        self.cancel_timer(process)
        if delay:
            self.deadlines[process], self._intervals[process] = now + delay, interval
