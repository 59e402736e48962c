"""The trial's side of the virtual clock. `platform.sandbox.clock` keeps the time."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial

from queuequake.errors import Unavailable
from queuequake.history.events import ClockSelected
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.tracees import SandboxRole
from queuequake.stores.store import Store, Undo
from queuequake.trial.clock_spec import ClockSpec
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.registry import JobRegistry
lazy from queuequake.platform.sandbox.clock.client import VirtualClock
lazy from queuequake.platform.sandbox.clock.messages import ClockReport

# Below this speed-up the clock is stuck: a thread keeps running, or a timer cannot be followed.
_MIN_SPEEDUP = 2
# Real seconds of a stuck clock, after which a trial whose jobs are all done ends as on the real clock.
_MAX_STUCK_OBSERVE = 5.0
# Real seconds without progress, however fast the clock runs.
_MAX_REAL_WAIT = 600.0
_SERVER_TIMER_SLACK = 30.0
# Without a delivery, an enqueue, a fault or a restart, after which timers are coalesced.
_QUIET_SECONDS = 5.0


class VirtualTime:
    """On the real clock, every method but `start` does nothing."""

    def __init__(
        self, context: TrialContext, jobs: JobRegistry, spec: ClockSpec, sandbox: Sandbox | None
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._jobs = jobs
        self._spec = spec
        self._sandbox = sandbox
        self.selection = spec.select_clock()
        self._skews = Counter[str]()
        self._exact_stores: set[str] = set()
        # In real time: the last report, the last progress, and since when the clock has been stuck.
        self._reported_at = self._progress_at = self._stuck_since = 0.0
        self._progress_count = 0
        self._bottleneck = ""
        self._has_jumped = False

    def start(self) -> None:
        """Call before the first await. Raises Unavailable if the scenario needs a clock that cannot run."""
        selection, context = self.selection, self._context
        if selection.fallback_reason and self._spec.requires_virtual:
            raise Unavailable(
                f"the scenario needs the virtual clock, which cannot run: {selection.fallback_reason}"
            )
        if selection.is_virtual:
            assert self._sandbox
            self._clock.virtual = VirtualClock(
                self._sandbox, self._handle_report, lambda failure: context.abort_trial(failure.reason)
            )
            context.start_task(self._coalesce_timers_while_quiet(self._clock.virtual))
        self._record_selection(selection.fallback_reason)

    async def _coalesce_timers_while_quiet(self, virtual: VirtualClock) -> None:
        context, state_version = self._context, -1

        def has_changed() -> bool:
            return context.state_version != state_version

        while True:
            state_version = context.state_version
            await asyncio.sleep(_QUIET_SECONDS)
            if not has_changed():
                virtual.set_coalescing(is_enabled=True, skips_ticks=self._spec.skips_ticks)
                await self._clock.wait_until(has_changed)
                virtual.set_coalescing(is_enabled=False)

    def _record_selection(self, fallback_reason: str | None) -> None:
        selection = self.selection
        self._context.record_event(
            ClockSelected(
                self._clock.now(),
                mode="virtual" if selection.is_virtual and not fallback_reason else "real",
                recover_within=selection.recover_within,
                observe=selection.observe,
                fallback_reason=fallback_reason,
            )
        )

    def _handle_report(self, report: ClockReport) -> None:
        now = self._clock.get_real_time()
        interval, self._reported_at = now - self._reported_at, now
        # Until the load, each step has a short timeout of its own.
        if self._progress_count != self._jobs.progress_count or not self._jobs.is_recording:
            self._progress_count, self._progress_at, self._stuck_since = self._jobs.progress_count, now, now
        # A duration that the scenario gives, such as a schedule's, takes as long as it takes.
        if not self._clock.is_active:
            self._progress_at = now
        self._has_jumped |= report.speedup >= _MIN_SPEEDUP and self._jobs.is_recording
        if report.speedup >= _MIN_SPEEDUP:
            self._stuck_since = now
        elif self._clock.is_excluded or (self._clock.virtual and self._clock.virtual.is_suspended):
            # A worker boots or a command runs, so time passes at its real rate for a good reason.
            self._stuck_since = min(self._stuck_since + interval, now)
        self._bottleneck = report.bottleneck
        if self._spec.requires_virtual and self.is_wait_exhausted():
            self._context.abort_trial(f"the scenario needs the virtual clock, {self._describe_bottleneck()}")
        self._clock.notify_waiters()

    def _describe_bottleneck(self) -> str:
        return f"which could not advance: {self._bottleneck}"

    def _get_stuck_seconds(self) -> float:
        return (
            self._reported_at - self._stuck_since if self._progress_count == self._jobs.progress_count else 0
        )

    def is_stuck(self) -> bool:
        # An app that has been idle before is only busy for a while.
        limit = self._spec.real_recover_within if self._has_jumped else _MAX_STUCK_OBSERVE
        return self._get_stuck_seconds() > limit

    def is_wait_exhausted(self) -> bool:
        """Whether the trial has waited for as much real time as it would have on the real clock."""
        spec = self._spec
        if spec.recover_within is not None and not spec.requires_virtual:
            return False
        if self._get_stuck_seconds() > spec.real_recover_within:
            return True
        is_current = self._progress_count == self._jobs.progress_count
        return is_current and self._reported_at - self._progress_at > _MAX_REAL_WAIT

    def is_observation_exhausted(self) -> bool:
        is_default = self._spec.observe is None and not self._spec.requires_virtual
        return is_default and self.is_stuck()

    def record_fallback(self) -> None:
        """Call when a wait ends. If a stuck clock ended it, the trial ran as on the real one."""
        if self.selection.is_virtual and (self.is_wait_exhausted() or self.is_observation_exhausted()):
            self._record_selection(self._bottleneck)

    def get_short_wait_reason(self) -> str | None:
        """Return why a wait that has timed out was shorter than the scenario means it to be, if it was."""
        if self.is_wait_exhausted():
            return self._bottleneck
        return self.selection.fallback_reason if self._spec.recover_within is None else None

    def prepare_server_entry(self, name: str) -> tuple[list[int], Callable[[], object]]:
        """Return the `keep_fds` and `before_exec` that tell the clock of a new process of `name`."""
        if not (self._clock.virtual and self._sandbox):
            return [], lambda: None
        return [self._sandbox.fileno()], partial(self._sandbox.enter, name, SandboxRole.SERVER)

    def set_timer_slack(self, store: Store, *, is_relaxed: bool) -> None:
        """Letting the store's housekeeping run late saves most of its wake-ups."""
        if self._clock.virtual and store.tolerates_timer_slack and store.name not in self._exact_stores:
            seconds = _SERVER_TIMER_SLACK * is_relaxed
            self._clock.virtual.set_timer_slack(store.name, seconds, store.housekeeping_titles)

    def require_exact_timers(self, store_name: str) -> None:
        self._exact_stores.add(store_name)
        if self._clock.virtual:
            self._clock.virtual.set_timer_slack(store_name, 0)

    async def skew_clock(self, name: str, seconds: float) -> Undo:
        """Step the wall clock of the actor or server `name`. Overlapping steps add up."""
        virtual = self._clock.virtual
        assert virtual

        async def step_clock(step: float) -> None:
            self._skews[name] += round(step * 1e6)
            await virtual.set_skew(name, self._skews[name] / 1e6)

        await step_clock(seconds)
        return partial(step_clock, -seconds)
