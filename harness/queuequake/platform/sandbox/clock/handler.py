"""The virtual clock's side in the supervisor: its rules, and the routing of events to its parts."""

import errno
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from queuequake.platform import linux
from queuequake.platform.sandbox.clock.alarms import ALARM_RULES, Alarms
from queuequake.platform.sandbox.clock.kernel_timers import KERNEL_TIMER_RULES, KernelTimers
from queuequake.platform.sandbox.clock.messages import (
    ClockFailure,
    SetCoalescing,
    SetJumping,
    SetSkew,
    SetTimerSlack,
)
from queuequake.platform.sandbox.clock.monitor import ThreadMonitor, WaitDecoder
from queuequake.platform.sandbox.clock.readers import CLOCK_READ_RULES, ClockReaders
from queuequake.platform.sandbox.clock.reporter import Cause, SpeedReporter, describe_process
from queuequake.platform.sandbox.clock.scheduler import Scheduler
from queuequake.platform.sandbox.clock.socket_timeouts import SOCKET_TIMEOUT_RULES, SocketTimeouts
from queuequake.platform.sandbox.clock.tcp import ActorListeners
from queuequake.platform.sandbox.clock.timeline import (
    MICROSECOND,
    SECOND,
    VIRTUAL_CLOCK_IDS,
    WALL_CLOCK_IDS,
    Timeline,
)
from queuequake.platform.sandbox.clock.waits import ABSOLUTE_WAIT_RULES, WAIT_SPECS, TimeFormat, Wait, to_int
from queuequake.platform.sandbox.handler import Handler, Observer
from queuequake.platform.sandbox.supervisor import Supervisor
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess, TracedThread
from queuequake.platform.seccomp import ArgumentCondition, Rule

_PROC_BLOCK_SIZE = 1024
_LISTEN_RULE, _CONNECT_RULE = Rule("listen"), Rule("connect")


class ClockHandler(Handler):
    trial_rules = (
        *ABSOLUTE_WAIT_RULES,
        *ALARM_RULES,
        *CLOCK_READ_RULES,
        *KERNEL_TIMER_RULES,
        *SOCKET_TIMEOUT_RULES,
        # A ring's timeouts cannot be seen. Docker refuses it too, so libraries fall back to epoll.
        Rule("io_uring_setup", errno=errno.ENOSYS),
    )
    rules = (_LISTEN_RULE, _CONNECT_RULE)
    # How stdio reads a file under /proc. Trapping `openat` instead would stop Redis at each tick of its cron.
    server_rules = (Rule("read", (ArgumentCondition(2, _PROC_BLOCK_SIZE),)),)

    def __init__(self, start_timestamp: float | None = None) -> None:
        """`start_timestamp` is the Unix time at which the trial begins, or None for the present."""
        self._start_timestamp = start_timestamp

    def start(self, supervisor: Supervisor) -> None:
        # The default of 50 microseconds would double each of the scheduler's shortest sleeps.
        linux.set_timer_slack(MICROSECOND)
        self._engine = ClockEngine(supervisor, Timeline(self._start_timestamp))
        supervisor.set_observer(self._engine)

    def handle_syscall(self, call: Syscall) -> None:
        self._engine.handle_syscall(call)


class ClockEngine(Observer):
    def __init__(self, supervisor: Supervisor, timeline: Timeline) -> None:
        self._supervisor = supervisor
        self._timeline = timeline
        self._monitors: dict[int, ThreadMonitor] = {}  # by thread id
        self._failure: Cause | None = None
        self._alarms = Alarms(timeline)
        self._kernel_timers = KernelTimers(timeline)
        self._listeners = ActorListeners()
        self._readers = ClockReaders(timeline, self._report_failure)
        reporter = SpeedReporter(timeline, supervisor.processes.values(), supervisor.send)
        self._socket_timeouts = SocketTimeouts()
        self._decoder = WaitDecoder(timeline, self._socket_timeouts)
        self._scheduler = Scheduler(
            timeline,
            self._alarms,
            reporter,
            has_pending_events=supervisor.has_pending_events,
            find_blocker=self._find_blocker,
            publish_offset=self._readers.write_all_offsets,
        )
        self._syscall_handlers: dict[str, Callable[[Syscall, TracedProcess], None]] = {
            rule.name: function
            for rules, function in (
                (ABSOLUTE_WAIT_RULES, self._translate_deadline),
                (ALARM_RULES, self._alarms.handle_syscall),
                (CLOCK_READ_RULES, self._readers.handle_syscall),
                (KERNEL_TIMER_RULES, self._kernel_timers.handle_syscall),
                (SOCKET_TIMEOUT_RULES, self._socket_timeouts.record_option),
                ((_LISTEN_RULE,), self._listeners.record_listener),
                ((_CONNECT_RULE,), self._listeners.record_connection),
                (ClockHandler.server_rules, _hide_cpuinfo),
            )
            for rule in rules
        }
        supervisor.subscribe(SetJumping, self._set_jumping)
        supervisor.subscribe(SetCoalescing, self._set_coalescing)
        supervisor.subscribe(SetSkew, self._set_skew)
        supervisor.subscribe(SetTimerSlack, self._set_timer_slack)

    def handle_syscall(self, call: Syscall) -> None:
        self._syscall_handlers[call.name](call, self._supervisor.processes[call.pid])

    def handle_process_start(self, process: TracedProcess, parent: TracedProcess | None) -> None:
        self._readers.add_process(process, parent)

    def handle_rename(self, process: TracedProcess) -> None:
        self._readers.write_offsets(process)

    def handle_exec(self, process: TracedProcess) -> None:
        self._readers.add_process(process)
        self._kernel_timers.remove_timers(process, keep_timerfds=True)

    def handle_process_exit(self, process: TracedProcess) -> None:
        self._readers.remove_process(process)
        self._kernel_timers.remove_timers(process)
        self._alarms.cancel_timer(process)

    def handle_thread_start(self, thread: TracedThread) -> None:
        self._monitors[thread.tid] = ThreadMonitor(thread, self._decoder)
        self._scheduler.mark_active(self._monitors[thread.tid])

    def handle_thread_exit(self, thread: TracedThread) -> None:
        monitor = self._monitors.pop(thread.tid)
        self._scheduler.remove_thread(monitor)
        monitor.close()

    def handle_syscall_entry(self, thread: TracedThread) -> None:
        monitor = self._monitors[thread.tid]
        monitor.wait, monitor.is_expiring = None, False
        self._scheduler.mark_active(monitor)

    def handle_stop(self, thread: TracedThread, is_group_stop: bool) -> None:
        monitor = self._monitors[thread.tid]
        self._scheduler.mark_active(monitor)
        monitor.handle_stop(is_group_stop)

    def poll(self) -> float:
        return self._scheduler.poll()

    def _translate_deadline(self, call: Syscall, process: TracedProcess) -> None:
        """Record an absolute wait, and give the kernel its deadline on the real clock."""
        spec, timeline = WAIT_SPECS[call.name], self._timeline
        if (clock_id := spec.get_clock_id(call.arguments)) not in VIRTUAL_CLOCK_IDS:
            return
        assert clock_id is not None
        clock_offset = timeline.get_clock_offset(clock_id, call.actor)
        real_deadline = TimeFormat.TIMESPEC.read(process, call.arguments[spec.timeout_index]) - clock_offset
        deadline = real_deadline - time.clock_gettime_ns(clock_id) + timeline.get_time()
        self._monitors[call.tid].wait = Wait(
            call.name,
            call.arguments,
            spec,
            deadline,
            deadline - timeline.get_time(),
            timeline.offset,
            clock_id,
        )
        if clock_offset:
            call.replace_argument(
                spec.timeout_index, call.write_scratch(TimeFormat.TIMESPEC.encode(real_deadline))
            )

    def _find_blocker(self) -> Cause | None:
        """Return why the clock must not jump although every thread sleeps, or None."""
        if self._failure:
            return self._failure
        if timer := self._kernel_timers.find_armed_timer():
            kind = "timerfd" if timer.is_timerfd else "POSIX timer"
            return timer.process, f"has armed a {kind}, which the virtual clock cannot follow"
        if self._listeners.has_delayed_data():
            return None, "TCP delays data between the app's processes (TCP_NODELAY is not set)"
        return None

    def _report_failure(self, process: TracedProcess, error: OSError) -> None:
        # A process that is being killed has no memory, and so no size in its status.
        try:
            is_alive = "VmSize" in linux.read_status(process.pid)
        except OSError:
            is_alive = False
        if is_alive and not self._failure:
            activity = f"cannot be given the virtual time: {error.strerror}"
            self._failure = (process, activity)
            self._supervisor.send(ClockFailure(f"{describe_process(process)} {activity}"))

    def _set_jumping(self, message: SetJumping) -> None:
        self._scheduler.is_jumping_enabled = message.is_enabled

    def _set_coalescing(self, message: SetCoalescing) -> None:
        self._scheduler.is_coalescing, self._scheduler.skips_ticks = message.is_enabled, message.skips_ticks

    def _set_timer_slack(self, message: SetTimerSlack) -> None:
        slacks, slack = self._scheduler.slacks, round(message.seconds * SECOND)
        if not message.titles:
            slacks[message.actor] = slack
        for process in self._supervisor.processes.values():
            with suppress(OSError):
                if process.actor == message.actor and _read_title(process).startswith(message.titles):
                    slacks[process] = slack

    def _set_skew(self, message: SetSkew) -> None:
        skew = round(message.seconds * SECOND)
        step = skew - self._timeline.skews.get(message.actor, 0)
        self._timeline.skews[message.actor] = skew
        self._readers.write_all_offsets()
        # A deadline on the wall clock moves with that clock, as it does after clock_settime.
        for monitor in self._monitors.values():
            if (
                monitor.process.actor == message.actor
                and (wait := monitor.wait)
                and wait.clock_id in WALL_CLOCK_IDS
            ):
                wait.deadline, wait.offset = wait.deadline - step, None


def _read_title(process: TracedProcess) -> str:
    return Path(f"/proc/{process.pid}/cmdline").read_text(errors="replace")


def _hide_cpuinfo(call: Syscall, process: TracedProcess) -> None:
    """Valkey and Redis read the time from the processor's TSC if /proc/cpuinfo says that it is constant."""
    if process.read_fd_target(to_int(call.arguments[0])) == "/proc/cpuinfo":
        call.skip(0)
