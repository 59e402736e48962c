"""The state of each job, folded from events. A running trial and the checker both use it."""

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from queuequake.history import events as ev

# A job holds its `unique` value for this long after its effect, until its worker has acknowledged it.
_UNIQUE_RELEASE_SECONDS = 1.0


class InconsistentHistoryError(Exception):
    """The events cannot all be true."""


class EffectState(Struct, eq=False, gc=False, kw_only=True):
    delivery_count: int = 0
    first_delivered_at: float = 0.0
    applied_count: int = 0
    first_applied_at: float | None = None
    finished_at: float | None = None  # when it was last applied or skipped
    suppressed_by: str | None = None  # the job that had used its idempotency key

    def merge_state(self, other: EffectState) -> None:
        if other.delivery_count and not 0 < self.first_delivered_at < other.first_delivered_at:
            self.first_delivered_at = other.first_delivered_at
        self.delivery_count += other.delivery_count
        self.applied_count += other.applied_count
        self.first_applied_at = min(
            filter(None, (self.first_applied_at, other.first_applied_at)), default=None
        )
        self.finished_at = max(filter(None, (self.finished_at, other.finished_at)), default=None)
        self.suppressed_by = self.suppressed_by or other.suppressed_by


class JobState(EffectState, eq=False, gc=False):
    """With named effects, its own counts are their maxima, and it finishes with the last that is served."""

    key: str
    offered_at: float
    enqueue_status: Literal["accepted", "rejected", "unknown"] = "unknown"
    accepted_at: float | None = None
    ref: str | None = None
    is_foreign: bool = False  # `key` is a name that the app used, and that no enqueue explains
    rollback: bool = False
    last_actor: str | None = None  # that applied or skipped an effect of it
    delay: float = 0.0
    unique: str | None = None
    group: str | None = None
    effects: dict[str, EffectState] | None = None

    def get_effect(self, name: str | None) -> EffectState:
        """`name` is None where effects have no names."""
        if name is None:
            return self
        self.effects = self.effects or {}
        return self.effects.get(name) or self.effects.setdefault(name, EffectState())


class JobTable[T: JobState]:
    """Each `apply_*` method folds one event into its job, and returns that job."""

    def __init__(self, job_type: type[T], served_effects: Collection[str] = ()) -> None:
        self._job_type = job_type
        self._served_effects = served_effects
        self.jobs: dict[str, T] = {}  # by key, in the order of enqueueing
        self.foreign_jobs: dict[str, T] = {}
        self.refs: dict[str, list[T]] = {}  # a store that loses data issues its ids again
        self._jobs_by_unique_value: dict[str, list[T]] = {}

    def find_job(self, name: str, t: float = math.inf) -> T | None:
        """Return the job that `name`, a key or a ref, meant at time `t`."""
        if job := self.jobs.get(name):
            return job
        if not (owners := self.refs.get(name)):
            return None
        return next((job for job in reversed(owners) if job.offered_at <= t), owners[0])

    def resolve_name(self, name: str, t: float) -> T:
        """As `find_job`, but an unknown `name` becomes a foreign job."""
        if not (job := self.jobs.get(name) or self.find_job(name, t)):
            job = self._job_type(name, t, "rejected", is_foreign=True)
            self.jobs[name] = self.foreign_jobs[name] = job
        return job

    def assign_ref(self, job: T, ref: str) -> None:
        """If `ref` reached the sink before it was explained, `job` takes over those deliveries."""
        job.ref = ref
        self.refs.setdefault(ref, []).append(job)
        if early := self.foreign_jobs.pop(ref, None):
            del self.jobs[ref]
            if (early.finished_at or 0) > (job.finished_at or 0):
                job.last_actor = early.last_actor
            job.merge_state(early)
            for name, effect in (early.effects or {}).items():
                job.get_effect(name).merge_state(effect)
            self._summarize_effects(job)

    def _summarize_effects(self, job: T) -> None:
        if not job.effects:
            return
        effects = job.effects.values()
        job.delivery_count = max(effect.delivery_count for effect in effects)
        job.applied_count = max(effect.applied_count for effect in effects)
        job.first_delivered_at = min(
            filter(None, (effect.first_delivered_at for effect in effects)), default=0
        )
        job.first_applied_at = min(
            filter(None, (effect.first_applied_at for effect in effects)), default=None
        )
        job.suppressed_by = next(filter(None, (effect.suppressed_by for effect in effects)), None)
        if self._served_effects:
            times = [
                t for name in self._served_effects if (t := job.get_effect(name).finished_at) is not None
            ]
            job.finished_at = max(times) if len(times) == len(self._served_effects) else None

    def apply_request(self, event: ev.EnqueueRequested) -> T:
        if event.key in self.jobs:
            raise InconsistentHistoryError(f"{event.key} is offered twice")
        job = self.jobs[event.key] = self._job_type(event.key, event.t)
        job.delay, job.unique, job.group = event.delay, event.unique, event.group
        if event.unique:
            self._jobs_by_unique_value.setdefault(event.unique, []).append(job)
        if event.rollback:
            job.rollback, job.enqueue_status = True, "rejected"
        return job

    def apply_answer(self, event: ev.EnqueueAnswered) -> T:
        if not (job := self.jobs.get(event.key)):
            raise InconsistentHistoryError(f"{event.key} is answered but never offered")
        if event.ref is not None:
            self.assign_ref(job, event.ref)
        if event.answer == "ok" and not job.rollback:
            job.enqueue_status, job.accepted_at = "accepted", event.t
        elif event.answer == "fail" and job.enqueue_status == "unknown":
            job.enqueue_status = "rejected"
        return job

    def apply_identification(self, event: ev.RefIdentified) -> T:
        if not (job := self.jobs.get(event.key)):
            raise InconsistentHistoryError(f"{event.key} is identified but never offered")
        if job.ref is None:
            self.assign_ref(job, event.ref)
        return job

    def apply_delivery(self, event: ev.JobDelivered) -> T:
        job = self.resolve_name(event.key, event.t)
        effect = job.get_effect(event.effect)
        if not effect.delivery_count:
            effect.first_delivered_at = event.t
        effect.delivery_count += 1
        self._summarize_effects(job)
        return job

    def apply_effect(self, event: ev.EffectApplied | ev.EffectSkipped) -> T:
        job = self.resolve_name(event.key, event.t)
        effect = job.get_effect(event.effect)
        effect.finished_at, job.last_actor = event.t, event.actor
        if isinstance(event, ev.EffectApplied):
            if not effect.applied_count:
                effect.first_applied_at = event.t
            effect.applied_count += 1
        elif event.owner is not None and self.find_job(event.owner, event.t) is not job:
            effect.suppressed_by = event.owner
        self._summarize_effects(job)
        return job

    def find_deduplicated_jobs(
        self, list_fault_intervals: Callable[[JobState], Sequence[tuple[float, float]]] = lambda _: ()
    ) -> dict[T, T]:
        """Return each job that never ran and whose enqueue overlapped an applied job of its `unique` value.

        Each maps to that job. `list_fault_intervals` gives, in order, what could delay its acknowledgement.
        """
        deduplicated = {}
        for jobs in self._jobs_by_unique_value.values():
            holders = [job for job in jobs if job.applied_count and job.finished_at is not None]
            offer_times = [holder.offered_at for holder in holders]
            releases = (
                (_get_release_time(holder, list_fault_intervals(holder)), holder) for holder in holders
            )
            last_releases = list(accumulate(releases, _select_later_release))
            for job in jobs:
                holder_count = bisect_right(offer_times, job.accepted_at or job.offered_at)
                if holder_count and not (job.delivery_count or job.applied_count):
                    released_at, holder = last_releases[holder_count - 1]
                    if job.offered_at <= released_at:
                        deduplicated[job] = holder
        return deduplicated

    def add_counted_effects(self, name: str, t: float, effect: str | None, count: int) -> None:
        """Fold in how often the app's own records show `effect` for the job called `name`."""
        job = self.resolve_name(name, t)
        job.get_effect(effect).applied_count += count
        self._summarize_effects(job)


def _get_release_time(holder: JobState, fault_intervals: Sequence[tuple[float, float]]) -> float:
    released_at = (holder.finished_at or 0) + _UNIQUE_RELEASE_SECONDS
    for fired_at, healed_at in fault_intervals:
        if fired_at <= released_at:
            released_at = max(released_at, healed_at + _UNIQUE_RELEASE_SECONDS)
    return released_at


def _select_later_release[T](first: tuple[float, T], second: tuple[float, T]) -> tuple[float, T]:
    return first if first[0] > second[0] else second
