"""What a fault affected. docs/faults.md gives the rule for each kind of target."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from queuequake.trial.actors.actor import Actor
from queuequake.trial.jobs.registry import TrackedJob
from queuequake.trial.nemesis.environment import FaultEnvironment
from queuequake.trial.nemesis.fault import Fault, ReportsHits

_MAX_KEYS = 5


class HitObserver:
    """The evidence for one firing. Create it just before the fault is injected.

    `trigger_label` names the trigger if that was reached by a target actor, which is evidence enough.
    """

    def __init__(
        self,
        environment: FaultEnvironment,
        fault: Fault,
        actors: list[Actor],
        targets: list[Any],
        trigger_label: str | None,
        *,
        is_instant: bool,
    ) -> None:
        self._environment = environment
        self._fault = fault
        self._actors = actors
        self._targets = targets
        self._fired_at = environment.context.clock.now()
        self._is_void = fault.traits.needs_duration and is_instant
        self._can_affect = any(map(fault.can_affect, targets))
        self._keys = [trigger_label] if trigger_label else []
        self.initially_affected = [] if isinstance(fault, ReportsHits) else self.list_affected()

    def list_affected(self) -> list[str]:
        fault = self._fault
        if self._is_void:
            return []
        if isinstance(fault, ReportsHits):
            return [text for target in self._targets for text in fault.list_affected(target)]
        if not self._keys:
            is_local = self._actors and not fault.traits.affects_all_jobs
            jobs = self._list_actor_jobs() if is_local else self._list_store_jobs()
            self._keys = list(dict.fromkeys(job.key for job in islice(jobs, _MAX_KEYS)))
        if not self._keys and self._has_affected_tick():
            self._keys = ["a due tick"]
        if fault.traits.affects_new_connections:
            self._can_affect |= any(map(fault.can_affect, self._targets))
        return self._keys if self._can_affect else []

    def _has_affected_tick(self) -> bool:
        """Any consumer may schedule or run a tick, and any store may carry it."""
        is_on_path = any(actor.role.consumes for actor in self._actors) or "store" in self._fault.target.kinds
        return is_on_path and self._environment.sink.deliveries.ticks.has_tick_fallen_due(self._fired_at)

    def _list_actor_jobs(self) -> Iterable[TrackedJob]:
        environment = self._environment
        for actor in self._actors:
            yield from actor.list_held_jobs()
            yield from actor.holdings.list_acquired(self._fired_at)
        # A cut link also keeps a consumer from the jobs that wait in the store.
        if "links" in self._fault.traits.target_kinds and self._actors[0].role.consumes:
            taken = {job for worker in environment.actors.workers for job in worker.list_held_jobs()}
            yield from (job for job in environment.jobs.list_waiting() if job not in taken)

    def _list_store_jobs(self) -> Iterable[TrackedJob]:
        environment, target = self._environment, self._fault.target
        jobs, actors, now = environment.jobs, environment.actors.values(), environment.context.clock.now()
        candidates = chain(
            jobs.unfinished,
            jobs.interrupted,
            *(actor.holdings.list_observed(now) for actor in actors),
            *(actor.holdings.list_acquired(self._fired_at) for actor in actors),
            # An action may replay them.
            jobs.dead if "queue" in target.kinds else (),
        )
        if "store" not in target.kinds:
            return candidates
        if not any(
            link.is_used for actor in actors for link in actor.links if link.store_name == target.name
        ):
            return ()
        # A queue that removes a job as it fetches it has nothing of a running job in its only store.
        if environment.behaviour.lists_running is False and len(environment.stores) == 1:
            return (job for job in candidates if not self._was_running(job))
        return candidates

    def _was_running(self, job: TrackedJob) -> bool:
        """Whether `job` was at the sink as the fault fired."""
        is_delivered = bool(job.delivery_count) and job.first_delivered_at <= self._fired_at
        return is_delivered and job.answer is not None and (bool(job.open_call_count) or job.is_done)
