"""The trial's jobs, updated from the events that it records about them."""

import random
import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from queuequake.history import events as ev
from queuequake.history.jobs import JobState, JobTable
from queuequake.scenario.model import Batch
from queuequake.trial.clock import TrialClock
from queuequake.trial.jobs.refs import EnqueueTraffic

type EnqueueAnswer = Literal["ok", "fail", "unknown"]


class TrackedJob(JobState, eq=False, gc=False):
    batch: Batch | None = None  # None for a canary and for a foreign job
    number: int = 0  # in the order of enqueueing, from 1
    is_canary: bool = False
    answer: EnqueueAnswer | None = None  # None while its enqueue is open
    early_ref: str | None = None  # its ref, if that reached the sink before the answer that explains it
    assumed_ref: str | None = None  # what its producer called it at the sink, before it answered
    traffic: EnqueueTraffic | None = None  # kept until an answer names its ref
    due_at: float = 0.0  # when its `delay` has passed
    available_at: float = 0.0  # when it was offered, or its last delivery ended
    open_call_count: int = 0
    receiver_count: int = 0  # workers that got its key in a reply, and have not run it

    @property
    def is_done(self) -> bool:
        """Whether each effect that the sink sees was applied, or skipped for its idempotency key."""
        return self.finished_at is not None


class JobRegistry:
    def __init__(
        self,
        clock: TrialClock,
        record_event: Callable[[ev.Event], None],
        served_effects: Collection[str] = (),
    ) -> None:
        self._clock = clock
        self._write_event = record_event
        self._table = JobTable(TrackedJob, served_effects)
        self.find_job = self._table.find_job
        self.find_deduplicated_jobs = self._table.find_deduplicated_jobs
        self.foreign_jobs = self._table.foreign_jobs
        # Not from the seed: keys must differ between trials, also between repeats of one.
        characters = random.SystemRandom().choices(string.ascii_lowercase + string.digits, k=6)
        self.key_prefix = "k" + "".join(characters)
        self.key_pattern = re.compile(rf"{self.key_prefix}-c?\d+")
        self._key_bytes_pattern = re.compile(self.key_pattern.pattern.encode())
        self.refs: list[str] = []
        self.offered_count = 0
        self._canary_count = 0
        self.unfinished_canary_count = 0
        self.enqueueing: set[TrackedJob] = set()
        self.accepted: dict[TrackedJob, None] = {}  # and those with an unknown enqueue and some effect
        self.unfinished: set[TrackedJob] = set()  # being enqueued or accepted, and neither done nor dead
        self.indeterminate: set[TrackedJob] = set()  # their enqueue is open, or stayed unknown
        self.interrupted: set[TrackedJob] = set()  # done, but their worker died before it acknowledged them
        self.dead: set[TrackedJob] = set()
        self._without_ref: list[TrackedJob] = []  # their enqueue ended without `ok`
        self.store_fault_at = 0.0  # since then a store may have issued the refs of older jobs again
        self.delayed_until = 0.0  # when the last `delay` has passed
        self.progress_count = 0
        self.progress_at = 0.0
        self._progress_active_time = 0.0
        # Until the load starts, a foreign name may only mean that the app is wired up wrongly.
        self._deferred_events: list[ev.Event] | None = []

    @property
    def idle_seconds(self) -> float:
        """The active time since the last progress."""
        return self._clock.active_time - self._progress_active_time

    def mark_progress(self) -> None:
        self.progress_count += 1
        self.progress_at, self._progress_active_time = self._clock.now(), self._clock.active_time

    @property
    def is_recording(self) -> bool:
        return self._deferred_events is None

    def start_recording(self) -> None:
        deferred_events, self._deferred_events = self._deferred_events or [], None
        for event in deferred_events:
            self._write_event(event)

    def record_event(self, job: TrackedJob, event: ev.Event) -> None:
        if not job.is_canary:
            (self._write_event if self._deferred_events is None else self._deferred_events.append)(event)

    def create_job(self, batch: Batch | None, actor_name: str) -> TrackedJob:
        """Open the enqueue of a new job of `batch`, or of a canary if that is None."""
        now = self._clock.now()
        if batch:
            self.offered_count += 1
            key = f"{self.key_prefix}-{self.offered_count:06}"
        else:
            self._canary_count += 1
            self.unfinished_canary_count += 1
            key = f"{self.key_prefix}-c{self._canary_count}"
        event = ev.EnqueueRequested(now, key, actor_name)
        if batch:
            event = replace(event, **batch.producer_options)
        job = self._table.apply_request(event)
        job.batch, job.is_canary = batch, not batch
        job.available_at, job.due_at = now, now + ((batch and batch.delay) or 0)
        job.traffic = EnqueueTraffic() if self.refs else None
        self.enqueueing.add(job)
        if batch:
            job.number = self.offered_count
            if batch.delay:
                self.delayed_until = max(self.delayed_until, job.due_at)
            if not batch.rollback:
                self.unfinished.add(job)
                self.indeterminate.add(job)
        self.record_event(job, event)
        return job

    def close_enqueue(self, job: TrackedJob, answer: EnqueueAnswer | None, ref: str | None) -> None:
        """`answer` is None if the producer exited without one."""
        job.answer = answer or "unknown"
        self.enqueueing.discard(job)
        if ref is not None and not self.key_pattern.fullmatch(ref):
            self.refs.append(ref)
            if (early := self.foreign_jobs.get(ref)) and early.delivery_count:
                job.early_ref = ref
        if answer:
            event = ev.EnqueueAnswered(self._clock.now(), job.key, answer, ref)
            self._table.apply_answer(event)
            self.record_event(job, event)
        if job.assumed_ref and job.assumed_ref != ref:
            self._resolve_assumed_ref(job, job.assumed_ref)
        if answer != "ok" or job.is_done:
            self.unfinished.discard(job)
        if job.is_canary:
            return
        self.mark_progress()
        if answer == "ok":
            job.traffic = None
        else:
            self._without_ref.append(job)
        if job.answer != "unknown":
            self.indeterminate.discard(job)
        self._update_accepted(job)

    def _resolve_assumed_ref(self, job: TrackedJob, name: str) -> None:
        now = self._clock.now()
        if job.answer == "ok":
            reason = (
                f"while enqueueing {job.key} the app applied an effect for {name!r}, but its ref is {job.ref}"
            )
            self._write_event(ev.ErrorRecorded(now, reason))
        else:
            self.refs.append(name)
            self.record_event(job, event := ev.RefIdentified(now, job.key, name))
            self._table.apply_identification(event)

    def _update_accepted(self, job: TrackedJob) -> None:
        # One effect of several shows that the job exists, so the others must follow.
        has_effect = job.effects and job.applied_count and job.answer == "unknown" and not job.rollback
        if (
            (job.enqueue_status == "accepted" or has_effect)
            and job not in self.accepted
            and not job.is_canary
        ):
            self.accepted[job] = None
            if not job.is_done:
                self.unfinished.add(job)

    def add_foreign_job(self, name: str) -> TrackedJob:
        """`name` is a key that the harness never made, or the ref of an unknown enqueue."""
        return self._table.resolve_name(name, self._clock.now())

    def add_unreported_refs(self, names: Iterable[str]) -> None:
        """Keep those `names` from the app's records that may be the refs of enqueues without an `ok`."""
        spare_count = sum(job.ref is None for job in self._without_ref) - len(self.foreign_jobs)
        if self.refs and spare_count > 0:
            for name in sorted(name for name in names if not self.find_job(name))[:spare_count]:
                self.add_foreign_job(name)

    def record_delivery(self, job: TrackedJob, actor_name: str, effect: str | None) -> None:
        event = ev.JobDelivered(self._clock.now(), job.key, actor_name, effect)
        self.interrupted.discard(self._table.apply_delivery(event))
        self.record_event(job, event)

    def record_effect(self, job: TrackedJob, event: ev.EffectApplied | ev.EffectSkipped) -> None:
        # Its ref may have been explained while the delivery was open.
        job = self._table.resolve_name(job.key, event.t)
        is_first = job.get_effect(event.effect).finished_at is None
        self._table.apply_effect(event)
        if is_first:
            self._record_progress(job)
        self.record_event(job, event)

    def record_counted_effect(self, job: TrackedJob, effect: str, *, is_last: bool) -> None:
        """An inspection shows `effect`. `is_last`: it shows all the others too, and the sink sees none."""
        state, now = job.get_effect(effect), self._clock.now()
        if state.finished_at is None:
            state.finished_at = now
            job.applied_count = max(job.applied_count, 1)
            self._update_accepted(job)
            self.mark_progress()
        if is_last and not job.is_done:
            job.finished_at = now
            self._record_progress(job)

    def _record_progress(self, job: TrackedJob) -> None:
        if job.is_done:
            self.unfinished.discard(job)
            self.unfinished_canary_count -= job.is_canary
        if job.effects:
            self._update_accepted(job)
        self.mark_progress()

    def mark_dead(self, jobs: set[TrackedJob]) -> None:
        self.dead |= jobs
        self.unfinished -= jobs

    def identify_foreign_jobs(self, *, is_final: bool) -> None:
        """Record the owner of each foreign name that the traffic of exactly one enqueue contains.

        Until the final inspection, an enqueue that is open may still report the name itself.
        """
        candidates = [job for job in (*self._without_ref, *self.enqueueing) if job.batch and job.ref is None]
        for name in list(self.foreign_jobs) if candidates else ():
            owners = [job for job in candidates if job.traffic and job.traffic.contains_ref(name)]
            if len(owners) == 1 and (is_final or owners[0].answer):
                candidates.remove(job := owners[0])
                self._write_event(event := ev.RefIdentified(self._clock.now(), job.key, name))
                if job.answer:
                    job.early_ref = name
                    self.refs.append(name)
                    self._update_accepted(self._table.apply_identification(event))

    def find_keys(self, data: bytes) -> list[TrackedJob]:
        """Return the jobs whose keys appear in `data`."""
        keys = self._key_bytes_pattern.findall(data)
        return [job for key in keys if (job := self._table.jobs.get(key.decode()))]

    def list_waiting(self, *, include_retries: bool = False) -> Iterator[TrackedJob]:
        """Yield the accepted jobs that are due, and whose first delivery, or next one, is still to come."""
        now = self._clock.now()
        for job in self.unfinished:
            is_undelivered = not job.open_call_count if include_retries else not job.delivery_count
            if job.answer == "ok" and is_undelivered and job.due_at <= now:
                yield job
