"""Telling the trial how fast its clock runs, and what limits that."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from queuequake.platform import linux
from queuequake.platform.sandbox.clock.messages import ClockReport
from queuequake.platform.sandbox.clock.timeline import SECOND, Timeline
from queuequake.platform.sandbox.tracees import TracedProcess

# A process, and what it does to keep the clock from jumping.
type Cause = tuple[TracedProcess | None, str]

_REPORT_INTERVAL = SECOND


def describe_process(process: TracedProcess) -> str:
    try:
        return f"{process.actor} ({linux.read_status(process.pid)['Name']})"
    except OSError:
        return process.actor


class SpeedReporter:
    """The speed leaves out the time spent waiting for a processor, so other load does not change it."""

    def __init__(
        self, timeline: Timeline, processes: Iterable[TracedProcess], send: Callable[[ClockReport], object]
    ) -> None:
        self._timeline = timeline
        self._processes = processes
        self._send = send
        self._cpu_times: dict[TracedProcess | None, int] = {
            None: time.process_time_ns()
        }  # None: the supervisor
        self._start_interval(time.monotonic_ns())

    def _start_interval(self, real_time: int) -> None:
        self._start_time = self._update_time = real_time
        self._start_offset = self._timeline.offset
        self._blocked_time = 0
        self._durations: defaultdict[Cause, int] = defaultdict(int)

    def attribute_time(self, cause: Cause, real_time: int, *, is_blocked: bool) -> None:
        """Put the real time since the previous call down to `cause`, and send a report if one is due.

        `is_blocked` means that every thread slept, or may have, and yet the clock did not jump.
        """
        duration, self._update_time = real_time - self._update_time, real_time
        self._durations[cause] += duration
        self._blocked_time += duration * is_blocked
        if (elapsed := real_time - self._start_time) >= _REPORT_INTERVAL:
            process, activity = max(self._durations, key=self._durations.__getitem__)
            bottleneck = f"{describe_process(process)} {activity}" if process else activity
            cost = max(min(self._measure_cpu_time() + self._blocked_time, elapsed), 1)
            self._send(ClockReport(1 + (self._timeline.offset - self._start_offset) / cost, bottleneck))
            self._start_interval(real_time)

    def _measure_cpu_time(self) -> int:
        """Return the CPU time that the supervisor and the live tracees have used since the previous call."""
        previous_times, self._cpu_times = self._cpu_times, {None: time.process_time_ns()}
        for process in self._processes:
            with suppress(OSError):
                # The id that clock_getcpuclockid(3) returns.
                self._cpu_times[process] = time.clock_gettime_ns(~process.pid << 3 | 2)
        return sum(value - previous_times.get(process, 0) for process, value in self._cpu_times.items())
