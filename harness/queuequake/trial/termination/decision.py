"""Whether anything more can happen to the jobs. docs/architecture.md explains each reason."""

from msgspec import Struct

from queuequake.history.events import TerminationReason

# A thawed worker's heartbeat may be sent before its handler resumes.
_RESUME_GRACE = 0.25


class Timeouts(Struct, frozen=True, kw_only=True):
    recovery: float  # `recover_within`, plus the longest `work` and any boot time
    observe: float = 0.0
    lease: float | None = None


class ConsumerSnapshot(Struct, frozen=True, kw_only=True):
    """A worker or a relay that can reach the store."""

    idle_since: float = 0.0  # it has completed two idle poll cycles since then
    disrupted_at: float | None = None  # when it was last thawed or reconnected
    resumed_at: float | None = None  # its first request after that
    oldest_request_at: float | None = None  # of those that await a reply


class ActivitySnapshot(Struct, frozen=True, kw_only=True):
    now: float
    idle_seconds: float = 0.0  # active time without progress
    quiet_seconds: float = 0.0  # since the last delivery or progress
    is_real_time_exhausted: bool = False  # the virtual clock is stuck, and the wait must end without it
    has_pending_work: bool = False  # a batch is not yet enqueued, or a fault has not yet healed
    has_failed_store: bool = False
    open_delivery_count: int = 0  # without those of actors that are frozen forever
    consumers: tuple[ConsumerSnapshot, ...] = ()
    is_inspection_current: bool = True  # the last one succeeded, and nothing has happened since it began
    unfinished_job_count: int = 0  # listed by it, or accepted and neither listed nor done
    is_listing_complete: bool = True  # a job that can be delivered again would be in it
    unchanged_since: float = 0.0  # when the listing, the sink or a fault last changed, or a delay ended
    unchanged_seconds: float = 0.0  # the active time since that change


def evaluate_termination(activity: ActivitySnapshot, timeouts: Timeouts) -> TerminationReason | None:
    """Return why the trial can end, or None while a job can still make progress."""
    if activity.has_pending_work:
        return None
    is_timed_out = activity.idle_seconds > timeouts.recovery or activity.is_real_time_exhausted
    return evaluate_quiescence(activity, timeouts) or ("timeout" if is_timed_out else None)


def evaluate_quiescence(activity: ActivitySnapshot, timeouts: Timeouts) -> TerminationReason | None:
    """Return why the jobs that were offered so far will not be delivered again, or None if they may."""
    if activity.has_failed_store:
        return "ruined"
    if not _is_at_rest(activity):
        return None
    if is_observing(activity):
        return "clean" if activity.quiet_seconds >= timeouts.observe else None
    return "proven" if has_lease_expired(activity, timeouts) else None


def is_observing(activity: ActivitySnapshot) -> bool:
    """Whether every job looks done, so that only a late delivery could change an outcome."""
    return _is_at_rest(activity) and not activity.unfinished_job_count and activity.is_listing_complete


def _is_at_rest(activity: ActivitySnapshot) -> bool:
    is_sink_idle = not activity.open_delivery_count
    return activity.is_inspection_current and is_sink_idle and have_consumers_resumed(activity)


def have_consumers_resumed(activity: ActivitySnapshot) -> bool:
    """Whether each consumer that was frozen or cut off has had time to deliver what it held."""
    for consumer in activity.consumers:
        if consumer.disrupted_at is None:
            continue
        if consumer.resumed_at is None:
            return False
        has_polled = consumer.idle_since > consumer.disrupted_at
        if not has_polled and activity.now <= consumer.resumed_at + _RESUME_GRACE:
            return False
    return True


def has_lease_expired(activity: ActivitySnapshot, timeouts: Timeouts) -> bool:
    """Whether any lease must have expired, and every consumer has polled since and found nothing."""
    if timeouts.lease is None or activity.unchanged_seconds < 2 * timeouts.lease:
        return False
    expired_at = activity.unchanged_since + timeouts.lease
    return all(
        # A consumer's reaper may poll while its fetch hangs.
        consumer.idle_since >= expired_at
        and (consumer.oldest_request_at is None or consumer.oldest_request_at >= expired_at)
        for consumer in activity.consumers
    )
