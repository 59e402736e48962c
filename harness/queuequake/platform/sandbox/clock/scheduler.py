"""Deciding when the clock jumps, and ending each wait at its virtual deadline.

The clock stops at every deadline that has no slack, and a deadline that passes while other threads run is met
at once. So threads overlap as they do in real time, and their races stay possible.
"""

import time
from collections.abc import Callable, Iterable

from queuequake.platform.sandbox.clock.alarms import Alarms
from queuequake.platform.sandbox.clock.coalescing import compute_slack
from queuequake.platform.sandbox.clock.monitor import ThreadMonitor
from queuequake.platform.sandbox.clock.reporter import Cause, SpeedReporter
from queuequake.platform.sandbox.clock.timeline import MICROSECOND, MILLISECOND, SECOND, Timeline
from queuequake.platform.sandbox.clock.waits import Wait
from queuequake.platform.sandbox.tracees import SandboxRole, TracedProcess

# A jump costs about this much real time.
_MIN_JUMP = 200 * MICROSECOND
# Runtimes write "forever" as a timeout of decades.
_MAX_JUMP = 366 * 86_400 * SECOND
_MIN_POLL_INTERVAL = 60 * MICROSECOND
# Also the most by which a relative timeout is late, in a trial with up to about 200 threads.
_SCAN_INTERVAL = 2 * MILLISECOND
_SCAN_INTERVAL_PER_THREAD = 10 * MICROSECOND
_COALESCING_SCAN_INTERVAL = 25 * MILLISECOND
_MAX_RECENT_THREADS = 8
_NO_TIMER: Cause = (None, "no process has a timer")


class Scheduler:
    def __init__(
        self,
        timeline: Timeline,
        alarms: Alarms,
        reporter: SpeedReporter,
        *,
        has_pending_events: Callable[[], bool],
        find_blocker: Callable[[], Cause | None],
        publish_offset: Callable[[], object],
    ) -> None:
        self.is_jumping_enabled = True
        self.is_coalescing = self.skips_ticks = False
        self._trial_active_at = 0  # every request of an actor passes through the trial's process
        self.slacks: dict[str | TracedProcess, int] = {}  # by process, or by the name of an actor or server
        self._timeline = timeline
        self._alarms = alarms
        self._reporter = reporter
        self._has_pending_events = has_pending_events
        self._find_blocker = find_blocker
        self._publish_offset = publish_offset
        # Each thread is in one of these two ordered sets.
        self._active: dict[ThreadMonitor, None] = {}
        self._sleeping: dict[ThreadMonitor, None] = {}
        # The sleeping threads that ran lately. Checking them first saves most scans of all.
        self._recent: dict[ThreadMonitor, None] = {}
        self._cause, self._is_blocked = _NO_TIMER, True
        self._idle_time = self._poll_time = self._scan_time = time.monotonic_ns()

    def mark_active(self, monitor: ThreadMonitor) -> None:
        self._sleeping.pop(monitor, None)
        self._recent.pop(monitor, None)
        self._active[monitor] = None

    def remove_thread(self, monitor: ThreadMonitor) -> None:
        self.mark_active(monitor)
        del self._active[monitor]

    def poll(self) -> float:
        """Observe the threads, jump if they all sleep, and return the seconds until the next call."""
        real_time = time.monotonic_ns()
        if real_time >= self._poll_time:
            self._reporter.attribute_time(self._cause, real_time, is_blocked=self._is_blocked)
            delay = self._run_step(real_time)
            real_time = time.monotonic_ns()
            self._poll_time = real_time + delay
        return (self._poll_time - real_time) / SECOND

    def _run_step(self, real_time: int) -> int:
        """Returns the nanoseconds until the next step."""
        self._observe_active_threads()
        if real_time >= self._scan_time:
            self._scan(self._sleeping, ThreadMonitor.has_run)
            self._postpone_scan(real_time)
        elif not self._active:
            self._scan(self._recent, ThreadMonitor.has_run)
        delay = self._scan_time - real_time
        if not self.is_jumping_enabled:
            self._cause, self._is_blocked = (None, "jumps are suspended"), True
        else:
            # Before the scan, which must see the thread that a kernel timer woke as it ceased to block.
            blocker = None if self._active else self._find_blocker()
            # If no thread has woken since it was last seen asleep, they all slept when this scan began.
            if (
                self._active
                or self._scan(self._sleeping, ThreadMonitor.has_woken)
                or self._has_pending_events()
            ):
                self._record_busy_thread()
                self._is_blocked = False
                delay = min(delay, _MIN_POLL_INTERVAL + (real_time - self._idle_time) // 4)
            else:
                self._idle_time = real_time
                self._postpone_scan(real_time)
                self._cause, self._is_blocked = blocker or self._jump(), bool(blocker)
        return min(delay, self._expire_due_timers())

    def _postpone_scan(self, real_time: int) -> None:
        interval = _COALESCING_SCAN_INTERVAL if self.is_coalescing else _SCAN_INTERVAL
        self._scan_time = real_time + max(interval, len(self._sleeping) * _SCAN_INTERVAL_PER_THREAD)

    def _observe_active_threads(self) -> None:
        for monitor in [monitor for monitor in self._active if monitor.observe()]:
            del self._active[monitor]
            self._sleeping[monitor] = None
            self._record_activity(monitor)

    def _record_activity(self, monitor: ThreadMonitor) -> None:
        self._recent[monitor] = None
        if monitor.process.role is SandboxRole.TRIAL:
            self._trial_active_at = self._timeline.get_time()

    def _scan(self, monitors: Iterable[ThreadMonitor], has_changed: Callable[[ThreadMonitor], bool]) -> bool:
        """Observe again each of the sleeping `monitors` that `has_changed`. Return whether any had."""
        changed = list(filter(has_changed, monitors))
        while len(self._recent) > _MAX_RECENT_THREADS:
            del self._recent[next(iter(self._recent))]
        for monitor in changed:
            self._recent.pop(monitor, None)
            if monitor.observe():
                self._record_activity(monitor)
            else:
                self.mark_active(monitor)
        return bool(changed)

    def _record_busy_thread(self) -> None:
        # The first is the one that has been active for longest.
        if monitor := next(iter(self._active), None):
            activity = f"cannot be observed: {monitor.error.strerror}" if monitor.error else "keeps running"
            self._cause = (monitor.process, activity)

    def _list_waits(self) -> list[tuple[ThreadMonitor, Wait]]:
        return [
            (monitor, monitor.wait) for monitor in self._sleeping if monitor.wait and not monitor.is_frozen
        ]

    def _get_slack(self, process: TracedProcess) -> int:
        return self.slacks.get(process) or self.slacks.get(process.actor, 0)

    def _jump(self) -> Cause:
        """Jump to the earliest deadline, and return whose it is."""
        now = self._timeline.get_time()
        target, process = now + _MAX_JUMP, None
        for monitor, wait in self._list_waits():
            if wait.deadline >= target:
                continue
            slack = self._get_slack(monitor.process)
            if self.is_coalescing and not slack and monitor.process.role is SandboxRole.ACTOR:
                silence = wait.deadline - self._trial_active_at
                # Only Go's monitor thread calls nanosleep; a C library calls clock_nanosleep.
                is_runtime_thread = wait.name == "nanosleep" and monitor.thread.tid != monitor.process.pid
                tick_count = monitor.short_wait_count if self.skips_ticks or is_runtime_thread else 0
                slack = compute_slack(wait.duration, tick_count, silence)
            if (limit := wait.deadline + slack) < target:
                target, process = limit, monitor.process
        for alarm_process, deadline in self._alarms.deadlines.items():
            if deadline < target:
                target, process = deadline, alarm_process
        if not process:
            return _NO_TIMER
        if target - now >= _MIN_JUMP:
            self._timeline.offset += target - now
            self._publish_offset()
        return process, "has timers in quick succession"

    def _expire_due_timers(self) -> int:
        """Returns the nanoseconds until the next deadline, or until a thread that was woken is observed."""
        now, offset = self._timeline.get_time(), self._timeline.offset
        delay, due, deferrable = _MAX_JUMP, [], []
        for monitor, wait in self._list_waits():
            if wait.deadline > now:
                delay = min(delay, wait.deadline - now)
            elif wait.offset == offset:
                delay = _MIN_POLL_INTERVAL  # the kernel ends it
            elif wait.deadline + self._get_slack(monitor.process) > now:
                deferrable.append((wait.deadline, monitor))
            else:
                due.append((wait.deadline, monitor))
        # The trial has a timer for each moment at which a client needs a server's.
        if deferrable and any(monitor.process.role is SandboxRole.TRIAL for _, monitor in due):
            due += deferrable
        for _, monitor in sorted(due, key=lambda entry: entry[0]):
            if not monitor.has_run():
                monitor.expire_wait()
            self.mark_active(monitor)
        if self._alarms.fire_due_alarms(now) or due:
            return _MIN_POLL_INTERVAL
        return min([delay, *(deadline - now for deadline in self._alarms.deadlines.values())])
