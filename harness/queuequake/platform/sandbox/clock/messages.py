"""The messages between `VirtualClock` in the trial and `ClockHandler` in the supervisor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SetJumping:
    is_enabled: bool


@dataclass(frozen=True)
class SetCoalescing:
    is_enabled: bool
    skips_ticks: bool


@dataclass(frozen=True)
class SetSkew:
    actor: str
    seconds: float


@dataclass(frozen=True)
class SetTimerSlack:
    actor: str
    seconds: float
    titles: tuple[str, ...] = ()  # if any, only the present processes whose command line starts with one


@dataclass(frozen=True)
class ClockReport:
    """Sent about once in each real second."""

    speedup: float  # virtual seconds for each real one on an unloaded machine, since the previous report
    bottleneck: str  # what limited it most, as a clause: "worker-1 (python3) keeps running"


@dataclass(frozen=True)
class ClockFailure:
    """A process does not read the virtual clock, so the trial proves nothing. Jumps have stopped for good."""

    reason: str
