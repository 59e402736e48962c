"""Options that several reference queues share. docs/queues.md describes each."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from queuequake.extend import Duration

CountOption = Annotated[int, Meta(ge=0, le=1_000_000)]
PositiveOption = Annotated[int, Meta(ge=1, le=1_000_000)]


class CommonOptions(Struct, frozen=True, kw_only=True):
    poll: Duration = 0.05
    timeout: Duration = 2.0
    enqueue_timeout: Duration | None = None
    attempts: PositiveOption = 25
    backoff: Duration = 0.02
    backoff_factor: Annotated[float, Meta(ge=1, le=100)] = 2.0
    max_backoff: Duration = 1.0
    jitter: bool = True
    retry_permanent: bool = False
    resend: bool = False
    idempotency_key: Literal["job", "worker", "id"] = "job"

    def __post_init__(self) -> None:
        # A timeout of zero means infinite to Redis, and non-blocking to a socket.
        for name in ("poll", "timeout", "enqueue_timeout", "lease", "wait_timeout", "every"):
            if (seconds := getattr(self, name, None)) is not None and seconds < 0.001:
                raise ValueError(f"{name} must be at least 1ms, got {seconds:g}s")

    @property
    def heartbeat_interval(self) -> float | None:
        """Seconds between a worker's heartbeats, or None if it sends none."""
        return None

    @property
    def max_recovery_delay(self) -> float:
        """The maximum seconds until a polling worker claims a recoverable job."""
        return 2 * self.poll


class LeaseOptions(CommonOptions, frozen=True, kw_only=True):
    """Options of a queue that reclaims a job when its lease expires."""

    lease: Duration = 0.25
    heartbeat: bool = True
    reaper: bool = True
    # Separate from `attempts`, and higher: the job itself seldom causes a lease to expire.
    rescues: CountOption = 50
    cap_rescues: bool = True
    fencing: bool = True

    @property
    def heartbeat_interval(self) -> float | None:
        return self.lease / 3 if self.heartbeat else None

    @property
    def max_recovery_delay(self) -> float:
        return self.lease + self.poll


class ReplicationOptions(LeaseOptions, frozen=True, kw_only=True):
    """Options of a reliable Redis queue, whose producer can wait for replicas."""

    wait: CountOption = 0
    wait_timeout: Duration = 0.1
    check_wait: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.wait and self.wait_timeout >= min(self.timeout, self.enqueue_timeout or self.timeout):
            raise ValueError(
                f"wait_timeout={self.wait_timeout:g}s must be shorter than timeout and enqueue_timeout, "
                "or the client times out before WAIT returns"
            )

    @property
    def wait_mode(self) -> Literal["no", "checked", "unchecked"]:
        if not self.wait:
            return "no"
        return "checked" if self.check_wait else "unchecked"
