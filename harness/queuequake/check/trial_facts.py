"""The input of every checker: one complete history, indexed, with the outcome of each job."""

import math
from collections import Counter

from queuequake.check.history_index import HistoryIndex, JobRecord
from queuequake.check.outcomes import (
    OUTCOMES,
    WORST_FIRST,
    InspectionQuality,
    Outcome,
    classify_outcome,
    is_leftover,
)
from queuequake.check.ticks import TickAssignment, assign_ticks
from queuequake.history import events as ev


class TrialFacts:
    def __init__(self, start_event: ev.TrialStarted, index: HistoryIndex, duration: float) -> None:
        self.start_event = start_event
        self.case = start_event.case
        self.index = index
        self.duration = duration
        self.jobs_by_outcome: dict[Outcome, list[JobRecord]] = {name: [] for name in OUTCOMES}
        inspection = index.inspection
        self._quality = InspectionQuality(
            is_inspected=index.is_inspected,
            has_inspector=self.case.has_inspector,
            has_unreadable=bool(inspection and inspection.unreadable),
            is_cut_short=bool(inspection and inspection.cut_short),
        )
        # How many jobs had each combination of outcomes, in the order of `index.effect_names`.
        self.outcome_combinations = Counter[tuple[Outcome, ...]]()
        for job in index.jobs.values():
            if index.effect_names:
                outcomes = tuple(self.classify_effects(job).values())
                self.outcome_combinations[outcomes] += 1
                self.jobs_by_outcome[min(outcomes, key=WORST_FIRST.index)].append(job)
            else:
                self.jobs_by_outcome[classify_outcome(job, job, self._quality)].append(job)
        self.ticks: TickAssignment | None = None
        if self.case.periodic and (schedules := index.get_events(ev.ScheduleStarted)):
            self.ticks = assign_ticks(
                schedules[0], index.get_events(ev.TickReceived), self.case.periodic.every
            )
        self._infer_hits()
        self.fired_counts, self.hit_counts = [0] * len(self.case.faults), [0] * len(self.case.faults)
        for firing in index.firings:
            self.fired_counts[firing.event.fault] += 1
            self.hit_counts[firing.event.fault] += firing.hit
        offered_count = len(index.get_events(ev.EnqueueRequested))
        planned_count = sum(batch.count for batch in self.case.jobs)
        self.unoffered_count = max(0, planned_count - offered_count) if index.inspection else 0
        self.job_count = offered_count + self.unoffered_count

    def classify_effects(self, job: JobRecord) -> dict[str, Outcome]:
        return {
            name: classify_outcome(job, job.get_effect(name), self._quality, is_repeatable=spec.repeatable)
            for name, spec in self.case.named_effects.items()
        }

    def _infer_hits(self) -> None:
        """If the trial recorded no hit, mark the firings that alone can explain a harmed job as hits."""
        index = self.index
        if not index.has_evidence or any(firing.hit for firing in index.disruptive_firings):
            return
        unfinished_jobs = [
            job for name in ("lost", "missing", "stranded") for job in self.jobs_by_outcome[name]
        ]
        stores = {event.store for event in index.get_events(ev.StoreReady)}
        for firing in index.disruptive_firings:
            is_on_store = not stores.isdisjoint(firing.event.targets)
            # A store that lost data can also harm later jobs, as when it issues an id again.
            end = math.inf if is_on_store else firing.healed_at or math.inf
            firing.hit = any(job.offered_at <= end for job in unfinished_jobs) or self._has_prevented_ack(
                firing.event, is_on_store=is_on_store
            )
            firing.hit |= self._has_tick_violation_after(firing.event.t)

    def _has_tick_violation_after(self, t: float) -> bool:
        ticks = self.ticks
        return bool(ticks and max([*ticks.missed[-1:], *(each.t for each in ticks.repeated[-1:]), -1]) >= t)

    def _has_prevented_ack(self, fired: ev.FaultFired, *, is_on_store: bool) -> bool:
        """Whether a job whose effect preceded `fired` was redelivered after it, or stayed in the store."""
        for event in self.index.sink_events:
            if event.t > fired.t:
                break
            if type(event) is ev.EffectApplied and (is_on_store or event.actor in fired.targets):
                job = self.index.find_job(event.key, event.t)
                if job and (is_leftover(job) or self.index.redeliveries.get(job, [0])[0] > fired.t):
                    return True
        return False
