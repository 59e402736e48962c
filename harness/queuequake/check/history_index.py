"""One trial's events, folded into what is known of each job and each firing of a fault."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import cast

from msgspec import Struct

from queuequake.history import events as ev
from queuequake.history.jobs import InconsistentHistoryError, JobState, JobTable
from queuequake.scenario.model import Case

type JobEvent = ev.EnqueueRequested | ev.EnqueueAnswered | SinkEvent
type SinkEvent = ev.JobDelivered | ev.EffectApplied | ev.EffectSkipped | ev.EffectRefused | ev.PointReached

SINK_EVENT_TYPES = frozenset(
    {ev.JobDelivered, ev.EffectApplied, ev.EffectSkipped, ev.EffectRefused, ev.PointReached}
)
_FIXED_BY_INSPECTION = SINK_EVENT_TYPES | {
    ev.EnqueueRequested,
    ev.EnqueueAnswered,
    ev.FaultFired,
    ev.TickReceived,
}
# A live worker acknowledges once these heal. A lock that a killed worker leaves behind is stuck.
_ACK_DELAYING_FAULTS = ("freeze", "partition", "half-open")


class JobRecord(JobState, eq=False, gc=False):
    is_ref_inferred: bool = False  # `ref` was paired with it, not reported
    committed: bool | None = None  # set if `committed` resolved an unknown enqueue
    store_state: str | None = None
    is_partial: bool = False  # some of its named effects were applied, and some not
    ambiguous_task: str | None = None  # an entry of this task may be the job's, or be unrelated
    deduplicated_by: str | None = None  # the key of the job that held its `unique` value


class FaultFiring(Struct):
    event: ev.FaultFired
    healed_at: float | None = None
    hit: bool = False


class HistoryIndex:
    def __init__(self, start_event: ev.TrialStarted, events: Sequence[ev.AnyEvent]) -> None:
        case = start_event.case
        # Format 1 has no evidence of refs, hits or liveness, and keeps the verdicts that it was given.
        self.has_evidence = start_event.format > 1
        self._events_by_type: defaultdict[type, list[ev.AnyEvent]] = defaultdict(list)
        self.sink_events: list[SinkEvent] = []
        self._group_events(events)
        self.inspection = next(reversed(self.get_events(ev.StoreInspected)), None)
        self.is_inspected = self.inspection is not None and self.inspection.held is not None
        self._table = JobTable(JobRecord, case.served_effects)
        self.effect_names = list(case.named_effects)
        self.jobs = self._table.jobs
        self.find_job = self._table.find_job
        self.unknown_jobs: list[str] = []  # listed by the store, and no job of this trial
        self.ambiguous_jobs: list[JobRecord] = []  # whose inferred ref could decide the verdict
        self.redeliveries: dict[JobRecord, list[float]] = {}
        self.calls: list[tuple[float, float]] = []  # the deliveries that the sink answered
        self._apply_enqueues()
        if self._table.refs:
            self._infer_refs()
        self._apply_sink_events()
        self._apply_app_effects(is_required=bool(case.app and case.app.effects and not case.declared_effects))
        self._apply_named_effects([name for name in self.effect_names if name not in case.served_effects])
        self._apply_inspection()
        self.firings = self._build_firings()
        if not all(0 <= firing.event.fault < len(case.faults) for firing in self.firings):
            raise InconsistentHistoryError("a fault fires that the case does not have")
        self.disruptive_firings = [
            firing for firing in self.firings if not case.faults[firing.event.fault].is_marker
        ]
        self._apply_deduplication(case)

    def _apply_deduplication(self, case: Case) -> None:
        stores = {event.store for event in self.get_events(ev.StoreReady)}
        firings = [each for each in self.firings if case.faults[each.event.fault].do in _ACK_DELAYING_FAULTS]

        def list_fault_intervals(holder: JobState) -> list[tuple[float, float]]:
            return [
                (firing.event.t, firing.healed_at or math.inf)
                for firing in firings
                if holder.last_actor in firing.event.targets or not stores.isdisjoint(firing.event.targets)
            ]

        for job, holder in self._table.find_deduplicated_jobs(list_fault_intervals).items():
            job.deduplicated_by = holder.key

    def get_events[E: ev.Event](self, event_type: type[E]) -> list[E]:
        """The events of `event_type` that affect the outcomes, other than sink events."""
        return cast(list[E], self._events_by_type[event_type])

    def _group_events(self, events: Sequence[ev.AnyEvent]) -> None:
        events_by_type, sink_events, remaining = self._events_by_type, self.sink_events, iter(events)
        last_inspection = next(
            (event for event in reversed(events) if type(event) is ev.StoreInspected), None
        )
        for event in remaining:
            event_type = type(event)
            if event_type in SINK_EVENT_TYPES:
                sink_events.append(event)  # type: ignore[arg-type]
            else:
                events_by_type[event_type].append(event)
                if event is last_inspection:
                    break
        for event in remaining:
            if type(event) not in _FIXED_BY_INSPECTION:
                events_by_type[type(event)].append(event)

    def _apply_enqueues(self) -> None:
        for request in self.get_events(ev.EnqueueRequested):
            self._table.apply_request(request)
        for answer in self.get_events(ev.EnqueueAnswered):
            self._table.apply_answer(answer)
        for identification in self.get_events(ev.RefIdentified):
            self._table.apply_identification(identification)

    def _infer_refs(self) -> None:
        """Assign each unexplained name to an unknown enqueue, whose producer never reported a ref."""
        first_seen_at = {event.key: event.t for event in reversed(self.sink_events)}
        committed: dict[str, None] = {}
        if inspection := self.inspection:
            committed = dict.fromkeys(inspection.committed or ())
            effects = (inspection.effects or {}, *inspection.named_effects.values())
            applied = (name for counts in effects for name, count in counts.items() if count)
            first_seen_at = dict.fromkeys([*(inspection.held or ()), *applied], inspection.t) | first_seen_at
        unknown_enqueues = deque(
            job
            for job in self.jobs.values()
            if job.enqueue_status == "unknown"
            and job.ref is None
            # One effect may name a job by its key, and another by its ref.
            and (self.effect_names or job.key not in first_seen_at)
        )
        has_uncommitted_job = any(job.key not in committed for job in unknown_enqueues)
        names = dict.fromkeys(committed, math.inf) | first_seen_at
        unexplained = [
            (t, name) for name, t in names.items() if name not in self.jobs and name not in self._table.refs
        ]
        candidates: list[tuple[bool, float, str]] = []
        for t, name in sorted(unexplained):
            while unknown_enqueues and unknown_enqueues[0].offered_at <= t:
                job = unknown_enqueues.popleft()
                heapq.heappush(candidates, (job.key not in committed, -job.offered_at, job.key))
            if candidates:
                job = self.jobs[heapq.heappop(candidates)[2]]
                job.is_ref_inferred = True
                self._table.assign_ref(job, name)
                if self.has_evidence or (has_uncommitted_job and job.key in committed):
                    self.ambiguous_jobs.append(job)

    def _apply_sink_events(self) -> None:
        table = self._table
        open_calls: dict[tuple[JobRecord, str], float] = {}
        for event in self.sink_events:
            if type(event) is ev.JobDelivered:
                job = table.apply_delivery(event)
                if job.get_effect(event.effect).delivery_count > 1:
                    self.redeliveries.setdefault(job, []).append(event.t)
                open_calls[job, event.actor] = event.t
                continue
            if type(event) is ev.EffectApplied or type(event) is ev.EffectSkipped:
                job = table.apply_effect(event)
            elif type(event) is ev.EffectRefused:
                job = table.resolve_name(event.key, event.t)
            else:
                continue
            if (delivered_at := open_calls.pop((job, event.actor), None)) is not None:
                self.calls.append((delivered_at, event.t))

    def _apply_app_effects(self, *, is_required: bool) -> None:
        """If the app counts its own effects, its counts replace the sink's."""
        inspection = self.inspection
        if not is_required and (inspection is None or inspection.effects is None):
            return
        for job in self.jobs.values():
            job.applied_count = 0
        if inspection is None or inspection.effects is None:
            self.is_inspected = False
            return
        for name, count in inspection.effects.items():
            if count > 0:
                self._table.resolve_name(name, inspection.t).applied_count += count

    def _apply_named_effects(self, counted_effects: list[str]) -> None:
        for effect in counted_effects:
            if not self.inspection or effect not in self.inspection.named_effects:
                self.is_inspected = False
                continue
            for name, count in self.inspection.named_effects[effect].items():
                self._table.add_counted_effects(name, self.inspection.t, effect, max(count, 0))
        for job in self.jobs.values() if self.effect_names else ():
            job.is_partial = len({bool(job.get_effect(name).applied_count) for name in self.effect_names}) > 1

    def _apply_inspection(self) -> None:
        if not (inspection := self.inspection):
            return
        for name, state in (inspection.held or {}).items():
            if not (job := self.find_job(name)):
                self.unknown_jobs.append(name)
            elif job.store_state in (None, "dead"):
                job.store_state = state
        for name, task in inspection.ambiguous.items():
            if (job := self.find_job(name)) and not job.store_state:
                job.ambiguous_task = task
        if inspection.committed is not None:
            committed = set(map(self.find_job, inspection.committed))
            for job in self.jobs.values():
                if job.enqueue_status == "unknown":
                    job.committed = job in committed
                    job.enqueue_status = "accepted" if job.committed else "rejected"

    def _build_firings(self) -> list[FaultFiring]:
        firings: list[FaultFiring] = []
        active: defaultdict[int, deque[FaultFiring]] = defaultdict(deque)
        ends: list[ev.FaultHealed | ev.FaultStillActive] = [
            *self.get_events(ev.FaultHealed),
            *self.get_events(ev.FaultStillActive),
        ]
        changes: list[ev.FaultFired | ev.FaultHealed | ev.FaultStillActive] = [
            *self.get_events(ev.FaultFired),
            *ends,
        ]
        for event in sorted(changes, key=attrgetter("t")):
            if isinstance(event, ev.FaultFired):
                firings.append(FaultFiring(event, hit=event.hit))
                active[event.fault].append(firings[-1])
            elif active[event.fault]:
                firing = active[event.fault].popleft()
                firing.hit |= event.hit
                if isinstance(event, ev.FaultHealed):
                    firing.healed_at = event.t
        return firings
