"""The trial's handle on its virtual clock. The time itself is read as usual, with `time`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.clock.messages import (
    ClockFailure,
    ClockReport,
    SetCoalescing,
    SetJumping,
    SetSkew,
    SetTimerSlack,
)
from queuequake.platform.sandbox.clock.timeline import SECOND
from queuequake.platform.sandbox.clock.vdso import map_own_offset


class VirtualClock:
    """Create it in the running event loop of a process whose supervisor has a `ClockHandler`."""

    def __init__(
        self,
        sandbox: Sandbox,
        on_report: Callable[[ClockReport], object],
        on_failure: Callable[[ClockFailure], object],
    ) -> None:
        self._sandbox = sandbox
        self._suspension_count = 0
        self._offset = map_own_offset()
        sandbox.subscribe(ClockReport, on_report)
        sandbox.subscribe(ClockFailure, on_failure)

    def get_skipped_seconds(self) -> float:
        """Return the sum of all jumps so far. Real time is virtual time less this."""
        return self._offset.value / SECOND

    @property
    def is_suspended(self) -> bool:
        return self._suspension_count > 0

    @contextmanager
    def suspend_jumps(self) -> Iterator[None]:
        """Let time pass at its real rate, for example while waiting for something outside the trial."""
        self._suspension_count += 1
        self._sandbox.send(SetJumping(False))
        try:
            yield
        finally:
            self._suspension_count -= 1
            self._sandbox.send(SetJumping(not self._suspension_count))

    def set_coalescing(self, *, is_enabled: bool, skips_ticks: bool = False) -> None:
        """Let the actors' timers fire a little late, as `coalescing.compute_slack` bounds it."""
        self._sandbox.send(SetCoalescing(is_enabled, skips_ticks))

    async def set_skew(self, actor: str, seconds: float) -> None:
        """Put the wall clock of the current and future processes of `actor` that far ahead of the others'."""
        self._sandbox.send(SetSkew(actor, seconds))
        await self._sandbox.flush()

    def set_timer_slack(self, actor: str, seconds: float, titles: tuple[str, ...] = ()) -> None:
        """Let the timers of `actor` fire up to `seconds` late, though always with the trial's next timer.

        Only for timers that guard nothing: each late timer can otherwise expire a lease or a request.
        """
        self._sandbox.send(SetTimerSlack(actor, seconds, titles))
