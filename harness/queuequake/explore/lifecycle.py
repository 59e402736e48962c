"""The steps of a job's lifecycle, found in a recording of the wire with no knowledge of the library.

A step is an exchange that each recorded job had in the same process and phase, and that idle traffic
does not explain.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from queuequake.explore.steps import (
    EffectStep,
    ExchangeKind,
    ExchangeStep,
    Lifecycle,
    LifecycleStep,
    Phase,
    Point,
    Segment,
    get_exchange_kind,
    get_lifecycle_role,
)
from queuequake.history import events as ev
from queuequake.history.actors import get_process_name, get_role_name
from queuequake.scenario.model import AFTER_EFFECT, BEFORE_EFFECT, WireTrigger
from queuequake.scenario.roles import WORKER

_MAX_BURST_GAP = 1.0
_SETTLE_DURATION = 0.25


@dataclass(frozen=True, kw_only=True)
class QuietWindow:
    """The time between two runs of the app's periodic jobs, in which a trigger cannot match one of them."""

    target: str
    fetch: WireTrigger  # of a periodic job
    delay: float  # from that fetch to the start of the window
    duration: float


class WireRecording:
    """The history of a baseline trial that passed."""

    def __init__(self, events: Sequence[ev.AnyEvent]) -> None:
        self._events = events
        self.exchanges = [event for event in events if isinstance(event, ev.ExchangeCompleted)]
        self.servers = [event for event in events if isinstance(event, ev.StoreReady)]
        reached = (event for event in events if isinstance(event, ev.PointReached))
        self.points = list(dict.fromkeys((get_process_name(event.actor), event.point) for event in reached))
        self._process_roles = {e.actor: e.role for e in events if isinstance(e, ev.ActorStarted) and e.role}
        self._enqueues = [event for event in events if isinstance(event, ev.EnqueueRequested)]
        self._answers = [event for event in events if isinstance(event, ev.EnqueueAnswered)]
        marks = [event.t for event in events if isinstance(event, ev.FaultFired)]
        self._starts = [enqueue.t for enqueue in self._enqueues]
        self._ends = [*self._starts[1:], max(marks)]
        self._idle = [each for each in self.exchanges if min(marks) <= each.t < self._starts[0]]
        self._active = [each for each in self.exchanges if self._starts[0] < each.t <= self._ends[-1]]
        self._active_to_idle_ratio = (self._ends[-1] - self._starts[0]) / (self._starts[0] - min(marks))
        names = dict.fromkeys(event.effect for event in events if isinstance(event, ev.EffectApplied))
        self._effects = [self._select_job_events(ev.EffectApplied, name, 0) for name in names]

    def find_steps(self, lifecycle: Lifecycle) -> list[LifecycleStep]:
        """Return the steps of every process of `lifecycle`, in the order in which the first job had them."""
        steps: list[LifecycleStep] = [
            step for phase in self._build_phases(lifecycle) for step in phase.list_steps()
        ]
        for target, actors in self._group_actors(lifecycle).items() if lifecycle != "retry" else ():
            steps += [EffectStep(target=target, occurrences=each) for each in self._list_effects(actors)]
        return sorted(steps, key=lambda step: step.occurrences[0].t)

    def find_irregular_shapes(self, lifecycle: Lifecycle) -> list[str]:
        """The shapes of requests that did something for a job, but not for every job."""
        phases = self._build_phases(lifecycle)
        swept = {step.reply.match for phase in phases for step in phase.list_steps()}
        seen = (each for phase in phases for segment in phase.segments for each in segment.exchanges)
        idle = set(map(get_exchange_kind, self._idle))
        active_shapes = (
            each.shape for each in seen if each.reply != "empty" and get_exchange_kind(each) not in idle
        )
        return [shape for shape in dict.fromkeys(active_shapes) if shape not in swept]

    def find_quiet_window(self, step: ExchangeStep, steps: Sequence[LifecycleStep]) -> QuietWindow | None:
        """Return None unless `step`'s process fetches periodic jobs with the request that fetches ours."""
        own_steps = [each for each in steps if isinstance(each, ExchangeStep) and each.target == step.target]
        actors = {exchange.actor for each in own_steps for exchange in each.occurrences}
        fetches = {get_exchange_kind(each.occurrences[0]) for each in own_steps if not each.request}
        shapes = {each.reply.match for each in own_steps}
        shared = [e for e in self._idle if e.actor in actors and e.shape in shapes and e.reply != "empty"]
        bursts: list[list[ev.ExchangeCompleted]] = []
        for exchange in shared:
            is_in_burst = bool(bursts) and exchange.t - bursts[-1][-1].t <= _MAX_BURST_GAP
            if is_in_burst:
                bursts[-1].append(exchange)
            elif get_exchange_kind(exchange) in fetches:
                bursts.append([exchange])
        if len(bursts) < 2:
            return None
        delay = 2 * max(burst[-1].t - burst[0].t for burst in bursts) + _SETTLE_DURATION
        return QuietWindow(
            target=step.target,
            fetch=WireTrigger(match=bursts[0][0].shape, side="reply", reply=bursts[0][0].reply),
            delay=round(delay, 3),
            duration=min(later[0].t - earlier[0].t for earlier, later in pairwise(bursts)) - delay,
        )

    def get_latency(self, step: LifecycleStep) -> float:
        """The longest time from a job's enqueue to `step`."""
        return max(each.t - start for each, start in zip(step.occurrences, self._starts, strict=True))

    def precedes_answer(self, step: LifecycleStep) -> bool:
        """Whether the process that takes `step` had yet to answer a job's enqueue."""
        answer_times = {answer.key: answer.t for answer in self._answers}
        return any(
            step.occurrences[index].actor == enqueue.actor
            and step.occurrences[index].t <= answer_times.get(enqueue.key, math.inf)
            for index, enqueue in enumerate(self._enqueues)
        )

    def are_adjacent(self, earlier: LifecycleStep, later: LifecycleStep) -> bool:
        """Whether, in every job, the process sent nothing but empty polls between the two steps."""
        if self.precedes_answer(earlier) and not self.precedes_answer(later):
            return False
        for index, (start, later_start) in enumerate(
            zip(earlier.start_times, later.start_times, strict=True)
        ):
            first, second = earlier.occurrences[index], later.occurrences[index]
            others = (each for each in self._active if each is not first and each is not second)
            if (first.actor != second.actor or later_start < first.t) or any(
                each.actor == first.actor and each.reply != "empty" and start <= each.t <= second.t
                for each in others
            ):
                return False
        return True

    def _group_actors(self, lifecycle: Lifecycle) -> dict[str, set[str]]:
        """Return the actors that take part in `lifecycle`, by the target that selects them."""
        role = get_lifecycle_role(lifecycle)
        handlers = [effect[0].actor for effect in self._effects]
        actors = dict.fromkeys([*(each.actor for each in self.exchanges), *handlers])
        roles = {actor: self._process_roles.get(actor) or get_role_name(actor) for actor in actors}
        # The only one of `app.processes` has the producer's role, and runs the jobs too.
        is_single_process = bool(self._process_roles) and WORKER.name not in self._process_roles.values()
        members = [
            actor
            for actor in actors
            if roles[actor] == role
            or (is_single_process and role == WORKER.name and actor in self._process_roles)
        ]
        if not self._process_roles.keys() & members or self._are_competing(members):
            return {role: set(members)}
        # As a target, `worker` is every process but the producer.
        return {
            actor if get_process_name(actor) == WORKER.name else get_process_name(actor): {actor}
            for actor in members
        }

    def _are_competing(self, actors: Sequence[str]) -> bool:
        """Whether several of `actors` poll for the same jobs, so that any of them may take a step."""
        if any(len({each.actor for each in effect}.intersection(actors)) > 1 for effect in self._effects):
            return True
        fetch_counts = defaultdict[str, Counter[str]](Counter)
        for each in (*self._idle, *self._active):
            if each.actor in actors:
                fetch_counts[each.shape][each.actor] += each.reply == "value" and each.t > self._starts[0]
        polls = {each.shape for each in self._idle if each.reply == "empty" and each.actor in actors}
        return any(
            min(counts) < len(self._starts) <= sum(counts)
            for counts in (fetch_counts[shape].values() for shape in polls)
        )

    def _list_effects(self, actors: set[str]) -> list[list[ev.EffectApplied]]:
        return [effect for effect in self._effects if effect[0].actor in actors]

    def _build_phases(self, lifecycle: Lifecycle) -> list[Phase]:
        phases = []
        for target, actors in self._group_actors(lifecycle).items():
            exchanges = [each for each in self.exchanges if each.actor in actors]
            idle = self._find_idle_kinds(actors)
            for name, point, starts, ends in self._list_phase_bounds(lifecycle, actors):
                segments = [
                    Segment(start, [each for each in exchanges if start < each.t <= end])
                    for start, end in zip(starts, ends, strict=True)
                ]
                phases.append(Phase(name, target, point, segments, idle, exchanges))
        return phases

    def _list_phase_bounds(
        self, lifecycle: Lifecycle, actors: set[str]
    ) -> Iterator[tuple[str, Point | None, list[float], list[float]]]:
        """Yield the name and the first point of each phase, with each job's start and end times."""
        if lifecycle == "retry":
            failed_effect = next(e.effect for e in self._events if isinstance(e, ev.EffectRefused))
            failures, retries = (self._select_job_events(ev.JobDelivered, failed_effect, n) for n in (0, 1))
            yield "", (BEFORE_EFFECT, failed_effect), [e.t for e in failures], [e.t for e in retries]
            return
        effects = self._list_effects(actors)
        bounds = [self._starts, *([each.t for each in effect] for effect in effects), self._ends]
        first_name = f"before {effects[0][0].effect or 'the effect'}" if effects else ""
        yield first_name, None, bounds[0], bounds[1]
        for (applied, *_), starts, ends in zip(effects, bounds[1:], bounds[2:], strict=False):
            yield f"after {applied.effect or 'the effect'}", (AFTER_EFFECT, applied.effect), starts, ends

    def _find_idle_kinds(self, actors: set[str]) -> set[ExchangeKind]:
        sample, active = (
            Counter(get_exchange_kind(each) for each in exchanges if each.actor in actors)
            for exchanges in (self._idle, self._active)
        )
        # A periodic job is fetched and acked like ours, so the jobs add to the rate of those kinds.
        shared = {
            kind
            for kind, count in sample.items()
            if count == 1 or active[kind] >= 1.1 * count * self._active_to_idle_ratio + len(self._starts) / 2
        }
        polls = {shape for shape, reply in sample if reply == "empty" and active[shape, "value"]}
        has_periodic_job = any(reply == "value" and active[shape, reply] for shape, reply in shared)
        return {
            (shape, reply)
            for shape, reply in sample
            if (shape, reply) not in shared
            or (reply == "empty" and shape in polls)
            or (reply != "value" and not has_periodic_job)
        }

    def _select_job_events[T: (ev.EffectApplied, ev.JobDelivered)](
        self, event_type: type[T], effect: str | None, index: int
    ) -> list[T]:
        """Return each job's first or second event of that type for `effect`."""
        keys = {answer.ref: answer.key for answer in self._answers}
        matches = [each for each in self._events if isinstance(each, event_type) and each.effect == effect]
        return [
            [each for each in matches if keys.get(each.key, each.key) == enqueue.key][index]
            for enqueue in self._enqueues
        ]
