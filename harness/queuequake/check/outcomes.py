"""The outcome of each effect of a job. The job's own is the worst of them."""

from typing import Literal, get_args

from msgspec import Struct

lazy from queuequake.check.history_index import JobRecord
lazy from queuequake.history.jobs import EffectState

Outcome = Literal[
    "once",
    "absorbed",
    "deduplicated",
    "applied_twice",
    "dead",
    "stranded",
    "missing",
    "lost",
    "unverified",
    "phantom",
    "unaccepted",
]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
WORST_FIRST: tuple[Outcome, ...] = (
    "phantom",
    "lost",
    "missing",
    "dead",
    "stranded",
    "applied_twice",
    "unverified",
    "absorbed",
    "once",
    "deduplicated",
    "unaccepted",
)


class InspectionQuality(Struct, frozen=True, kw_only=True):
    """What the last inspection can prove of a job that is not done."""

    is_inspected: bool
    has_inspector: bool = True
    has_unreadable: bool = False
    is_cut_short: bool = False  # a job may have needed only more time


def classify_outcome(
    job: JobRecord, effect: EffectState, quality: InspectionQuality, *, is_repeatable: bool = False
) -> Outcome:
    """`effect` is `job` itself where effects have no names."""
    if effect.applied_count:
        if job.enqueue_status == "rejected":
            return "phantom"
        if effect.applied_count > 1 and not is_repeatable:
            return "applied_twice"
        return "absorbed" if max(effect.delivery_count, effect.applied_count) > 1 else "once"
    if job.enqueue_status == "rejected":
        return "unaccepted"
    # Only an inspection of the store can show a loss.
    if not quality.is_inspected:
        return "unverified"
    if job.store_state:
        return "dead" if job.store_state == "dead" else "unverified" if quality.is_cut_short else "stranded"
    # Another effect shows that the job exists, whatever its producer answered.
    if job.enqueue_status != "accepted" and not job.applied_count:
        return "unaccepted"
    if (quality.has_unreadable or job.ambiguous_task) if quality.has_inspector else quality.is_cut_short:
        return "unverified"
    return "deduplicated" if job.deduplicated_by else "lost" if quality.has_inspector else "missing"


def is_leftover(job: JobRecord) -> bool:
    """Whether the store holds a job that must not run again, or at all."""
    is_finished = (job.applied_count > 0 and not job.is_partial) or job.enqueue_status == "rejected"
    return is_finished and job.store_state not in (None, "dead")
