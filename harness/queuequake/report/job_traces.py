"""The traces of a few jobs of each outcome, built from the history."""

import math
from collections.abc import Iterator, Mapping, Sequence

from queuequake.check.formatting import format_count
from queuequake.check.history_index import HistoryIndex, JobEvent, JobRecord
from queuequake.check.outcomes import Outcome, is_leftover
from queuequake.check.result import JobTrace, JobTraceStep
from queuequake.check.trial_facts import TrialFacts
from queuequake.history import events as ev
from queuequake.report.effects import describe_effects
from queuequake.scenario.units import format_long_duration

MAX_TRACES_PER_OUTCOME = 10
_MAX_STEPS = 12
_MAX_STEP_LENGTH = 300
_REFUSAL_TEXTS = {
    "error": "failed on {actor}",
    "permanent": "failed for good on {actor}",
    "crash": "crashed {actor}",
}
_ANSWER_TEXTS = {
    "ok": "accepted",
    "fail": "rejected",
    "unknown": "the producer could not tell if it was accepted",
}


def sample_evenly[T](items: Sequence[T], limit: int) -> Sequence[T]:
    """At most `limit` items, taken evenly from first to last."""
    if len(items) <= limit:
        return items
    return [items[index * (len(items) - 1) // (limit - 1)] for index in range(limit)]


def group_events_by_job(jobs: set[JobRecord], history: HistoryIndex) -> dict[JobRecord, list[JobEvent]]:
    events_by_job: dict[JobRecord, list[JobEvent]] = {job: [] for job in jobs}
    names = {name for job in jobs for name in (job.key, job.ref)}
    sources: tuple[Sequence[JobEvent], ...] = (
        history.get_events(ev.EnqueueRequested),
        history.get_events(ev.EnqueueAnswered),
        history.sink_events,
    )
    for event in [event for source in sources for event in source if event.key in names]:
        if (job := history.find_job(event.key, event.t)) in events_by_job:
            events_by_job[job].append(event)
    return events_by_job


class JobTraceBuilder:
    def __init__(self, facts: TrialFacts, load_started_at: float) -> None:
        self._facts = facts
        self.start_event = facts.start_event
        self.history_index = facts.index
        self.load_started_at = load_started_at

    def build_traces(
        self, outcomes: Mapping[JobRecord, Outcome], events: Mapping[JobRecord, list[JobEvent]]
    ) -> list[JobTrace]:
        return [self._build_trace(job, outcome, events[job]) for job, outcome in outcomes.items()]

    def _build_trace(self, job: JobRecord, outcome: Outcome, events: list[JobEvent]) -> JobTrace:
        entries = [
            *((event.t, _describe_event(event)) for event in events),
            *self._list_related_events(job, events),
        ]
        entries.sort(key=lambda entry: entry[0])
        steps = [JobTraceStep(round(t - self.load_started_at, 4), text) for t, text in entries]
        if len(steps) > _MAX_STEPS:
            half = _MAX_STEPS // 2
            steps[half : 1 - half] = [
                JobTraceStep(None, f"... {len(steps) - _MAX_STEPS + 1:,} more steps ...")
            ]
        steps += [
            JobTraceStep(None, text)
            for text in (*self._describe_origin(job), *self._describe_final_state(job, outcome))
        ]
        for step in steps:
            step.text = step.text[:_MAX_STEP_LENGTH]
        return JobTrace(job.key, outcome, is_leftover(job), steps)

    def _list_related_events(self, job: JobRecord, events: list[JobEvent]) -> Iterator[tuple[float, str]]:
        """The faults and exits of the job's lifetime, except those of actors that never handled it."""
        end = (
            job.finished_at
            if job.applied_count and job.finished_at and not (job.store_state or job.is_partial)
            else math.inf
        )
        job_actors = {event.actor for event in events if not isinstance(event, ev.EnqueueAnswered)}
        other_actors = (
            {event.actor for event in self.history_index.get_events(ev.ActorStarted)} - job_actors
            if job.delivery_count and not job.effects
            else set()
        )
        for firing in self.history_index.disruptive_firings:
            fired = firing.event
            is_targeted = fired.key is not None and self.history_index.find_job(fired.key, fired.t) is job
            overlaps = fired.t <= end and (firing.healed_at or math.inf) >= job.offered_at
            if is_targeted or (overlaps and not (fired.targets and other_actors.issuperset(fired.targets))):
                fault = self.start_event.case.faults[fired.fault]
                where = f" at {fault.at}" if is_targeted and fault.at else ""
                detail = f" ({fired.detail})" if fired.detail else ""
                yield fired.t, f"FAULT: {fault.do} {', '.join(fired.targets) or fault.target}{where}{detail}"
        for event in self.history_index.get_events(ev.ActorExited):
            if event.by_itself and event.actor in job_actors and job.offered_at <= event.t <= end:
                yield event.t, f"{event.actor} exited by itself with status {event.code}"
        for failure in self.history_index.get_events(ev.StoreRestartFailed):
            yield failure.t, f"{failure.store} would not start again"

    def _describe_origin(self, job: JobRecord) -> Iterator[str]:
        if job.is_foreign:
            yield "no producer was given this key, or named it as a ref"
        if job.is_ref_inferred:
            yield f"taken to be the job that the app calls {job.ref}, which nothing else explains"
        if job.committed is not None:
            yield f"its transaction {'committed' if job.committed else 'did not commit'}"

    def _describe_final_state(self, job: JobRecord, outcome: Outcome) -> Iterator[str]:
        inspection = self.history_index.inspection
        if inspection and inspection.effects is not None:
            yield f"the app's own tables count {format_count(job.applied_count, 'effect')}"
        if failure := describe_effects(self._facts.classify_effects(job)):
            yield failure
        if job.store_state == "dead":
            yield "the store holds it as a dead letter"
        elif inspection and job.store_state:
            waited = (
                f", after {format_long_duration(inspection.waited)} without progress"
                if inspection.waited
                else ""
            )
            yield f"the store still holds it as {job.store_state}{waited}"
        if outcome in ("lost", "missing") and job.unique and not job.delivery_count:
            yield (
                f"not deduplicated: no applied job with unique={job.unique} was queued or running at "
                "its enqueue. A stuck uniqueness lock discards such jobs"
            )
        if outcome == "deduplicated":
            yield f"never run, since {job.deduplicated_by} was queued or running with unique={job.unique}"
        elif outcome == "lost":
            traces = (
                trace
                for trace in self.history_index.get_events(ev.KeyLocated)
                if self.history_index.find_job(trace.key) is job
            )
            if locations := ", ".join(location for trace in traces for location in trace.places):
                yield f"never seen again; inspect does not list it, though its key appears in {locations}"
            else:
                yield "never seen again, and not in the store"
        elif outcome == "missing" and inspection:
            yield f"not done after {format_long_duration(inspection.waited)} without progress"
        elif outcome == "unverified" and inspection and inspection.cut_short:
            yield "the wait for it was cut short"
        elif job.ambiguous_task:
            yield f"an entry of {job.ambiguous_task} has its ref as an argument, maybe by coincidence"
        elif outcome == "unverified":
            is_unreadable = inspection and self.history_index.is_inspected
            yield (
                "not listed, but some entries were unreadable"
                if is_unreadable
                else "the store was not inspected"
            )


def _describe_event(event: JobEvent) -> str:
    match event:
        case ev.EnqueueRequested():
            return f"offered to {event.actor}" + (", to be rolled back" if event.rollback else "")
        case ev.EnqueueAnswered():
            return _ANSWER_TEXTS[event.answer] + (f" as {event.ref}" if event.ref else "")
        case ev.JobDelivered():
            return f"{event.actor} began {event.effect}" if event.effect else f"delivered to {event.actor}"
        case ev.EffectApplied():
            return f"{event.effect or 'effect'} applied by {event.actor}"
        case ev.EffectSkipped(owner=None):
            return f"{event.effect or 'effect'} skipped for {event.actor}: a duplicate"
        case ev.EffectSkipped():
            effect = event.effect or "effect"
            return f"{effect} skipped for {event.actor}: {event.owner} had used its idempotency key"
        case ev.EffectRefused():
            return f"{event.effect or ''} {_REFUSAL_TEXTS[event.why].format(actor=event.actor)}".lstrip()
        case ev.PointReached():
            return f"{event.actor} reached {event.point}"
