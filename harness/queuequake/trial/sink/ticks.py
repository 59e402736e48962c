"""The schedule under `periodic`: its window, its due times, and the calls that are its ticks."""

import time
from bisect import bisect_left, bisect_right

from queuequake import limits
from queuequake.history.events import ScheduleStarted, TickReceived
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.cron import iterate_due_times
from queuequake.scenario.model import PeriodicSpec
from queuequake.trial.context import TrialContext

# After the window, the last tick is waited for until the next is due, within these bounds.
_MIN_LATE_TICK_WAIT, _MAX_LATE_TICK_WAIT = 2.0, 60.0


class TickRecorder:
    def __init__(self, context: TrialContext, spec: PeriodicSpec | None) -> None:
        self._context = context
        self._clock = context.clock
        self.spec = spec
        self._schedule: ScheduleStarted | None = None
        self.tick_count = 0
        self._last_tick_at = 0.0

    def is_tick(self, key: str, effect: str | None) -> bool:
        if not (spec := self.spec):
            return False
        return effect == spec.effect if spec.effect else key.startswith(spec.prefix)

    @property
    def is_window_open(self) -> bool:
        return bool(self._schedule and self._clock.now() < self._schedule.ends_at)

    def record_tick(self, key: str | None, actor_name: str) -> None:
        """A tick without a `key` is distinct from every other."""
        self.tick_count += 1
        self._last_tick_at = self._clock.now()
        if self.tick_count <= limits.TICK_CALLS:
            key = mask_secrets(key or f"call-{self.tick_count}")[: limits.NAME_CHARACTERS]
            self._context.record_event(TickReceived(self._last_tick_at, key, actor_name))
        elif self.is_window_open or not self._schedule:
            self._context.abort_trial(
                f"the app flooded the sink: it is over the limit of {limits.TICK_CALLS:,} calls for ticks"
            )

    def start_schedule(self) -> float:
        """Open the window. Return the seconds for which the trial must go on."""
        spec, now = self.spec, self._clock.now()
        assert spec
        wall_origin, ends_at, due_times = round(time.time() - now, 6), now + spec.lasts, []
        for timestamp in iterate_due_times(spec.cron, spec.timezone, wall_origin) if spec.cron else ():
            due_times.append(round(timestamp - wall_origin, 6))
            if due_times[-1] >= ends_at:
                break
        self._schedule = ScheduleStarted(now, ends_at=ends_at, wall_origin=wall_origin, due_times=due_times)
        self._context.record_event(self._schedule)
        next_due_in = spec.every or max([*due_times[-1:], ends_at]) - ends_at
        return spec.lasts + min(max(next_due_in, _MIN_LATE_TICK_WAIT), _MAX_LATE_TICK_WAIT)

    def has_tick_fallen_due(self, since: float) -> bool:
        """Whether a due time within the window lies between `since` and now."""
        if not (self.spec and (schedule := self._schedule)):
            return False
        until = min(self._clock.now(), schedule.ends_at)
        if not (every := self.spec.every):
            return bisect_left(schedule.due_times, since) < bisect_right(schedule.due_times, until)
        # The phase is that of the last tick. Before the first, only a whole period must contain one.
        return since + ((self._last_tick_at - since) % every if self.tick_count else every) <= until
