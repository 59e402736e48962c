"""Which clock a case runs on, and the timeouts that follow from that."""

from msgspec import Struct

lazy from queuequake.platform.sandbox.clock.probe import get_unavailable_reason

_VIRTUAL_OBSERVE, _REAL_OBSERVE = 300.0, 1.0


class ClockSelection(Struct, frozen=True, kw_only=True):
    is_virtual: bool
    recover_within: float
    observe: float
    fallback_reason: str | None = None  # why the virtual clock, which the case would use, cannot run


class ClockSpec(Struct, frozen=True, kw_only=True):
    """What the plan knows. Whether the machine can run the virtual clock is probed in the launcher."""

    prefers_virtual: bool
    requires_virtual: bool = False  # the scenario names it, or uses what only it can do
    obstacle: str | None = None  # what in the scenario or the run excludes it
    skips_ticks: bool = False
    start: float | None = None  # Unix time
    recover_within: float | None = None  # as the scenario sets them
    observe: float | None = None
    has_lease: bool = False
    real_recover_within: float  # the defaults
    virtual_recover_within: float

    def select_clock(self) -> ClockSelection:
        reason = (self.obstacle or get_unavailable_reason()) if self.prefers_virtual else None
        return self.build_selection(self.prefers_virtual and not reason, reason)

    def build_selection(self, is_virtual: bool, fallback_reason: str | None = None) -> ClockSelection:
        recover_within, observe = self.recover_within, self.observe
        if recover_within is None:
            recover_within = self.virtual_recover_within if is_virtual else self.real_recover_within
        if observe is None:
            # An app that declares a lease keeps its jobs in the store until they are done.
            observe = 0 if self.has_lease else _VIRTUAL_OBSERVE if is_virtual else _REAL_OBSERVE
        return ClockSelection(
            is_virtual=is_virtual,
            recover_within=recover_within,
            observe=min(observe, recover_within),
            fallback_reason=fallback_reason,
        )
