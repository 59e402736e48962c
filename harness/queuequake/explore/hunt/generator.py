"""Drawing schedules with Hypothesis, guided by what trials have shown of the queue."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from queuequake.explore.hunt.candidates import SINK_REPLY_DROP, FaultCandidate
from queuequake.explore.hunt.schedule import Schedule, ScheduledFault
from queuequake.explore.lifecycle import WireRecording
from queuequake.explore.steps import EffectStep, ExchangeStep, Lifecycle, get_exchange_kind
from queuequake.explore.system_under_test import SystemUnderTest
from queuequake.faults.clock_skew import ClockSkew
from queuequake.faults.kill_child import KillChild
from queuequake.history.actors import get_process_name
from queuequake.history.events import ExchangeCompleted
from queuequake.scenario.model import BUILT_IN_POINTS, WireTrigger
from queuequake.scenario.roles import PRODUCER, RELAY, WORKER
from queuequake.stores.wire import ReplyKind

_MAX_FAULTS = 4
_MAX_CORPUS_SIZE = 200
_DRAWS_PER_FAULT = 3  # faults drawn for each one that is kept
_SHORT_DURATION = 0.1
# A longer outage of a store or the sink could use up the attempts of a correct app's job.
_MAX_DURATION = 5.0
_LEASE_OUTLASTING_FAULTS = ("freeze", "partition")  # on a worker
# The time that a takeover takes varies with the phase of the reaper.
_MEASURED_LEASE_MARGIN = 1.25
_DEFAULT_SKEW = 90.0
# Most of a queue's logic is in its worker, and a kill leaves it the least chance to clean up.
_WEIGHTS = {WORKER.name: 5, PRODUCER.name: 2, RELAY.name: 2, "kill": 3, "freeze": 2}
_ROLES: tuple[Lifecycle, ...] = ("worker", "producer", "relay")


@dataclass(frozen=True)
class _ExchangeSignature:
    """A kind of exchange."""

    process: str
    store: str
    shape: str
    reply: ReplyKind


def _get_signature(exchange: ExchangeCompleted) -> _ExchangeSignature:
    return _ExchangeSignature(get_process_name(exchange.actor), exchange.store, *get_exchange_kind(exchange))


class ScheduleGenerator:
    """What is known of where a fault can land."""

    def __init__(
        self, system: SystemUnderTest, fault_candidates: Sequence[FaultCandidate], recording: WireRecording
    ) -> None:
        self.retried_effects: list[str | None] = []  # the app is known to retry a job that fails at these
        self._baseline_signatures = dict.fromkeys(map(_get_signature, recording.exchanges))
        steps = [step for lifecycle in _ROLES for step in recording.find_steps(lifecycle)]
        exchanges = (step.occurrences[0] for step in steps if isinstance(step, ExchangeStep))
        self._steps = list(dict.fromkeys(map(_get_signature, exchanges)))
        self._served_effects = system.served_effects
        self._handlers = {get_process_name(step.occurrences[0].actor) for step in steps}
        # Each with the process that reaches it, and its effect.
        self._points: list[tuple[str, str, str | None]] = [
            (get_process_name(step.occurrences[0].actor), point, step.effect)
            for step in steps
            if isinstance(step, EffectStep)
            for point in BUILT_IN_POINTS
        ]
        callers = {process for process, _, _ in self._points}
        # Its trigger would never fire on a process that does not call the sink.
        self.fault_candidates = [
            each for each in fault_candidates if each.do != KillChild.name or each.target in callers
        ]
        self._points += [(process, point, None) for process, point in recording.points]
        # Exchanges that only faults cause, such as a reaper's, each with the smallest schedule that did.
        self._corpus: dict[_ExchangeSignature, Schedule] = {}
        self._draw_counts = Counter[tuple[object, ...]]()
        lease, clock = system.setup.program.lease, system.clock
        takeover = 2 * lease + _SHORT_DURATION if lease else clock.recover_within / 2
        self._outage_duration = min(takeover, _MAX_DURATION)
        # Long enough for another worker to take the job over.
        self._takeover_duration = takeover if lease and clock.is_virtual else self._outage_duration

    def record_lease(self, seconds: float) -> float:
        """Return how long the freezes and partitions that outlast a lease of `seconds` will be."""
        self._takeover_duration = float(math.ceil(_MEASURED_LEASE_MARGIN * seconds + _MAX_DURATION))
        return self._takeover_duration

    def exclude_candidate(self, do: str, target: str) -> None:
        self.fault_candidates = [
            each for each in self.fault_candidates if (each.do, each.target) != (do, target)
        ]

    def record_trial(self, schedule: Schedule, exchanges: Iterable[ExchangeCompleted]) -> None:
        for signature in dict.fromkeys(map(_get_signature, exchanges)):
            if (
                signature not in self._baseline_signatures
                and signature.reply in ("ok", "value")
                and len(schedule.scheduled_faults) <= _MAX_FAULTS
            ):
                known = self._corpus.get(signature)
                if schedule.shrink_key < known.shrink_key if known else len(self._corpus) < _MAX_CORPUS_SIZE:
                    self._corpus[signature] = schedule

    def generate_schedules(self, count: int, random_seed: int) -> list[Schedule]:
        """`count` schedules. The same `random_seed` and the same knowledge give the same ones."""
        drawn: list[Schedule] = []

        # All in one example, since Hypothesis makes each further one by changing a little of the last.
        @seed(random_seed)
        @settings(
            max_examples=2,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.booleans(), st.data())
        def collect_schedules(is_random: bool, data: st.DataObject) -> None:
            # The first example is the simplest one whatever the seed, and is skipped.
            for _ in range(count if is_random else 0):
                uses_corpus = bool(self._corpus) and _draw_item(data, (False, False, True))
                drawn.append(self._extend_corpus_schedule(data) if uses_corpus else self._draw_schedule(data))

        collect_schedules()
        return drawn

    def _draw_schedule(self, data: st.DataObject) -> Schedule:
        has_failing_job = bool(self.retried_effects) and _draw_item(data, (False, False, False, False, True))
        load = Schedule(
            job_count=_draw_item(data, (1, 3, 6, 12)),
            worker_count=_draw_item(data, (1, 2, 2, 3)),
            work=_draw_item(data, (0.0, 0.01, 0.05)) if self._served_effects else 0.0,
            rate=_draw_item(data, (None, None, None, 50)),
            has_failing_job=has_failing_job,
            failing_effect=_draw_item(data, self.retried_effects) if has_failing_job else None,
        )
        faults: list[ScheduledFault] = []
        for _ in range(_draw_item(data, (1, 2, 2, 3, 3, _MAX_FAULTS))):
            # An app that retries once is correct, so a job fails at the sink once at most.
            has_failure = load.has_failing_job or any(_is_sink_reply_drop(each) for each in faults)
            allowed = [
                each for each in self.fault_candidates if not (has_failure and _is_sink_reply_drop(each))
            ]
            if not allowed:
                break
            candidates = [self._draw_candidate(data, allowed) for _ in range(_DRAWS_PER_FAULT)]
            fault = self._select_least_drawn(
                self._draw_triggered_fault(data, load, candidate) for candidate in candidates
            )
            # It counts from the previous fault, so it needs jobs that are still to come by then.
            has_enough_jobs = (
                bool(faults) and faults[-1].trigger_ordinal + fault.trigger_ordinal <= load.job_count
            )
            faults.append(replace(fault, follows_previous=has_enough_jobs and data.draw(st.booleans())))
        return replace(load, scheduled_faults=tuple(faults))

    def _extend_corpus_schedule(self, data: st.DataObject) -> Schedule:
        signature, schedule = _draw_item(data, list(self._corpus.items()))
        if not (applicable := [each for each in self.fault_candidates if _is_party_to(each, signature)]):
            return self._draw_schedule(data)
        faults = (
            self._draw_untriggered_fault(data, schedule, self._draw_candidate(data, applicable))
            for _ in range(_DRAWS_PER_FAULT)
        )
        fault = self._select_least_drawn(
            replace(each, wire=_draw_wire_trigger(data, signature, 1)) for each in faults
        )
        return replace(schedule, scheduled_faults=(*schedule.scheduled_faults, fault))

    def _select_least_drawn(self, faults: Iterable[ScheduledFault]) -> ScheduledFault:
        """Uniform draws would repeat some triggers often before they covered the others."""
        fault = min(
            faults, key=lambda each: self._draw_counts[_get_coverage_key(each)] / _WEIGHTS.get(each.do, 1)
        )
        self._draw_counts[_get_coverage_key(fault)] += 1
        return fault

    def _draw_candidate(self, data: st.DataObject, candidates: Sequence[FaultCandidate]) -> FaultCandidate:
        weights = {
            each.target: max(_WEIGHTS[role] for role in each.roles) if each.target in self._handlers else 1
            for each in candidates
        }
        target = _draw_item(data, [name for name, weight in weights.items() for _ in range(weight)])
        on_target = (candidate for candidate in candidates if candidate.target == target)
        return _draw_item(
            data, [candidate for candidate in on_target for _ in range(_WEIGHTS.get(candidate.do, 1))]
        )

    def _draw_untriggered_fault(
        self, data: st.DataObject, load: Schedule, candidate: FaultCandidate
    ) -> ScheduledFault:
        fault = ScheduledFault(do=candidate.do, target=candidate.target)
        if candidate.target == "sink":
            is_limited = _is_sink_reply_drop(candidate) and self.retried_effects
            effects = self.retried_effects if is_limited else self._served_effects
            fault = replace(fault, effect=_draw_item(data, effects))
        if candidate.do == ClockSkew.name:
            size = _draw_item(data, (self._takeover_duration, _DEFAULT_SKEW))
            return replace(fault, skew=size * _draw_item(data, (1, -1)))
        if not candidate.has_duration:
            return fault
        # Without a second worker to take the job over, the wait would show nothing more.
        outlasts_lease = uses_lease(candidate) and load.worker_count > 1
        outage = self._takeover_duration if outlasts_lease else self._outage_duration
        return replace(fault, duration=_draw_item(data, (outage, outage, _SHORT_DURATION)))

    def _draw_triggered_fault(
        self, data: st.DataObject, load: Schedule, candidate: FaultCandidate
    ) -> ScheduledFault:
        fault, target = self._draw_untriggered_fault(data, load, candidate), candidate.target
        ordinal = _draw_item(data, range(1, load.job_count + 1))
        signatures = [signature for signature in self._steps if _is_party_to(candidate, signature)]
        is_one_process = bool(candidate.roles) and target != WORKER.count_key
        points = [
            (point, effect)
            for process, point, effect in self._points
            if (process == target or not is_one_process) and fault.effect in (None, effect)
            for _ in range(2 if is_one_process and point in BUILT_IN_POINTS else 1)
        ]
        match _draw_item(data, ("at", "wire", "at", "wire", "time")):
            case "at" if points:
                point, effect = _draw_item(data, points)
                # Twice on one job, where it is sure to come again: its recovery is seldom tested.
                is_redelivered = (
                    WORKER.name in candidate.roles
                    and candidate.do.startswith("kill")
                    and point in BUILT_IN_POINTS
                )
                times = _draw_item(data, (1, 2)) if is_redelivered else 1
                return replace(fault, at=point, job=ordinal, times=times, effect=effect)
            case "at" | "wire" if signatures:
                return replace(fault, wire=_draw_wire_trigger(data, _draw_item(data, signatures), ordinal))
        span = max(load.job_count * load.work / load.worker_count, load.job_count / (load.rate or 1000))
        return replace(fault, time=data.draw(st.integers(0, round(span * 1000))) / 1000)


def uses_lease(candidate: FaultCandidate) -> bool:
    """Whether its duration or its size depends on the app's lease."""
    is_worker_outage = candidate.do in _LEASE_OUTLASTING_FAULTS and WORKER.name in candidate.roles
    return is_worker_outage or candidate.do == ClockSkew.name


def _is_party_to(candidate: FaultCandidate, signature: _ExchangeSignature) -> bool:
    return candidate.target in (signature.process, signature.store)


def _is_sink_reply_drop(fault: FaultCandidate | ScheduledFault) -> bool:
    return (fault.do, fault.target) == SINK_REPLY_DROP


def _get_coverage_key(fault: ScheduledFault) -> tuple[object, ...]:
    wire = fault.wire and (fault.wire.match, fault.wire.side)
    return fault.do, fault.target, fault.at, fault.effect, wire, fault.times


def _draw_wire_trigger(data: st.DataObject, signature: _ExchangeSignature, nth: int) -> WireTrigger:
    if data.draw(st.booleans()):
        return WireTrigger(match=signature.shape, side="reply", reply=signature.reply, nth=nth)
    return WireTrigger(match=signature.shape, nth=nth)


def _draw_item[Item](data: st.DataObject, items: Sequence[Item]) -> Item:
    return data.draw(st.sampled_from(items))
