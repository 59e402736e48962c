"""One fault in one trial: armed, triggered, injected, healed, and again if it has `times`."""

import asyncio
import logging
from collections.abc import Callable
from random import Random
from typing import Any

from queuequake.history.events import FaultFired, FaultHealed, FaultStillActive
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import WireTrigger
from queuequake.stores.store import Undo
from queuequake.stores.wire import matches_exchange
from queuequake.trial.actors.actor import Actor
from queuequake.trial.nemesis.environment import FaultEnvironment
from queuequake.trial.nemesis.fault import DefersInjection, Fault, NeedsSetup, ReservesActors
from queuequake.trial.nemesis.hits import HitObserver
from queuequake.trial.proxy.connection import ExchangeTrigger, ProxyConnection
from queuequake.trial.sink.calls import PointTrigger
from queuequake.trial.triggers import REPLY, REQUEST, TriggerEvent

logger = logging.getLogger(__name__)


class FaultLifecycle:
    """`trigger_connections` is shared by all faults. It maps each `id` to where that fault last fired."""

    def __init__(
        self,
        environment: FaultEnvironment,
        index: int,
        fault: Fault,
        random: Random,
        trigger_connections: dict[str, ProxyConnection | None],
    ) -> None:
        self._environment = environment
        self._context = environment.context
        self._clock = environment.context.clock
        self._signals = environment.triggers.signals
        self._index = index
        self._fault = fault
        self.spec = fault.spec
        self._random = random
        self._trigger_connections = trigger_connections
        self._candidates = [environment.actors[name] for name in fault.target.actor_names]
        self._reserved_actors: list[Actor] = []
        self._task: asyncio.Future[None] | None = None
        self._heal_tasks: list[asyncio.Future[None]] = []
        self.permanent_firings: list[HitObserver] = []
        self.is_armed = False
        self.has_fired = False
        self.is_done = False  # it has healed, lasts forever, or was cancelled

    @property
    def is_job_offered(self) -> bool:
        return not isinstance(self.spec.job, int) or self.spec.job <= self._environment.jobs.offered_count

    async def set_up(self) -> None:
        if isinstance(self._fault, NeedsSetup):
            await self._fault.set_up(self._environment, self._resolve_targets(self._candidates))

    async def reserve_actors(self) -> None:
        if isinstance(self._fault, ReservesActors):
            self._reserved_actors = await self._fault.reserve_actors(self._candidates)

    def start(self) -> None:
        self._task = self._context.start_task(self._run_firings(), eager=True)

    def cancel_trigger(self) -> None:
        assert self._task
        logger.info(
            "cancelling the trigger of %s %s, which can no longer fire", self.spec.do, self.spec.target
        )
        self.is_armed = False
        self._task.cancel()
        if isinstance(self._fault, ReservesActors):
            self._fault.release_actors(self._reserved_actors)
        self._context.start_task(self._finish())

    def record_permanent_firings(self) -> None:
        for observer in self.permanent_firings:
            affected = observer.list_affected()
            self._context.record_event(
                FaultStillActive(self._clock.now(), self._index, bool(affected), affected)
            )

    async def _run_firings(self) -> None:
        spec, fault = self.spec, self._fault
        if spec.when:
            await self._signals[spec.when].wait()
        for firing_index in range(spec.times):
            if spec.time:
                await self._clock.sleep_paused(self._random.uniform(*spec.time))
            self.is_armed = True
            trigger = await self._wait_for_trigger(firing_index)
            actors = self._reserved_actors or self._select_actors(trigger)
            is_aimed = bool(trigger and any(actor.name == trigger.actor_name for actor in actors))
            if isinstance(fault, DefersInjection):
                trigger = await fault.wait_for_injection(
                    self._environment, self._resolve_targets(actors), trigger
                )
            self.is_armed = False
            await self._inject_fault(actors, trigger, is_aimed=is_aimed)
            # A named job may reach its point again, at another worker, while this firing lasts.
            if not (spec.at and spec.job):
                await self._heal_tasks[-1]
        await self._finish()

    async def _finish(self) -> None:
        self._set_signal("fired")
        if self._heal_tasks:
            await asyncio.wait(self._heal_tasks)
        self._set_signal("healed")
        self.is_done = True
        self._context.invalidate_snapshot()

    def _set_signal(self, suffix: str) -> None:
        if self.spec.id:
            self._signals[f"{self.spec.id}.{suffix}"].set()

    async def _wait_for_trigger(self, firing_index: int) -> TriggerEvent | None:
        spec, triggers = self.spec, self._environment.triggers
        if spec.wire:
            kind = REPLY if spec.wire.side == "reply" else REQUEST
            return await triggers.wait_for_event(ExchangeTrigger, kind, self._build_wire_predicate(spec.wire))
        if not spec.at:
            return None
        number = spec.job or ("any" if firing_index else 1)
        effects = (None, spec.effect or self._environment.sink.deliveries.default_effect)
        return await triggers.wait_for_event(
            PointTrigger,
            spec.at,
            lambda event: number in ("any", event.job.number) and event.effect in effects,
        )

    def _build_wire_predicate(self, wire: WireTrigger) -> Callable[[ExchangeTrigger], bool]:
        target = self._fault.target
        actor_names = target.actor_names or self._environment.actors
        canary_prefix, match_count = f"{self._environment.jobs.key_prefix}-c", 0
        reply_kinds = [wire.reply] if wire.reply else ["ok", "value", "error"]

        def is_match(event: ExchangeTrigger) -> bool:
            nonlocal match_count
            exchange, connection = event.exchange, event.connection
            if event.actor_name not in actor_names:
                return False
            if "store" in target.kinds and connection.link.store_name != target.name:
                return False
            if wire.connection and connection is not self._trigger_connections.get(wire.connection):
                return False
            if event.kind == REPLY and exchange.reply not in reply_kinds:
                return False
            if canary_prefix not in exchange.text and matches_exchange(
                wire.match, exchange.text, exchange.shape
            ):
                match_count += connection.has_sent(self._fault.link_filter)
            return match_count >= wire.nth

        return is_match

    def _select_actors(self, trigger: TriggerEvent | None) -> list[Actor]:
        candidates = self._candidates
        if not self._fault.target.selects_one:
            return candidates
        if triggering := [actor for actor in candidates if trigger and actor.name == trigger.actor_name]:
            return triggering
        running = [actor for actor in candidates if actor.is_alive and not actor.is_frozen]
        calling = [actor for actor in running if actor.holdings.open_calls]
        busy = calling or [actor for actor in running if actor.list_held_jobs()]
        return [self._random.choice(busy or running or candidates)]

    def _resolve_targets(self, actors: list[Actor]) -> list[Any]:
        """Return the arguments for the fault's `inject`."""
        if actors:
            return actors if "actor" in self._fault.traits.target_kinds else [actor.links for actor in actors]
        if "links" in self._fault.target.kinds:
            return [self._environment.proxy.replica_links]
        return [self._environment.stores.get(self._fault.target.name)]

    def _describe_trigger(self, trigger: TriggerEvent | None) -> tuple[str | None, str]:
        """Return the key of the job that set it off, and the shape of its exchange."""
        if isinstance(trigger, ExchangeTrigger):
            match = self._environment.jobs.key_pattern.search(trigger.exchange.text)
            return match and match[0], mask_secrets(trigger.exchange.shape)
        return trigger.job.key if isinstance(trigger, PointTrigger) else None, ""

    async def _inject_fault(
        self, actors: list[Actor], trigger: TriggerEvent | None, *, is_aimed: bool
    ) -> None:
        environment, spec, targets = self._environment, self.spec, self._resolve_targets(actors)
        key, detail = self._describe_trigger(trigger)
        names = [actor.name for actor in actors] or [spec.target]
        is_instant = self._signals[spec.until].is_set() if spec.until else spec.lasts == 0
        label = (key or detail or names[0]) if is_aimed else None
        observer = HitObserver(environment, self._fault, actors, targets, label, is_instant=is_instant)
        affected = observer.initially_affected
        self._context.record_event(
            FaultFired(self._clock.now(), self._index, names, bool(affected), key, detail, affected)
        )
        logger.info(
            "injecting %s into %s, affecting %s", spec.do, ", ".join(names), affected or "nothing yet"
        )
        self.has_fired = True
        if not (actors or spec.is_marker):
            environment.jobs.store_fault_at = self._clock.now()
        with self._clock.pause_active_time():
            undos = [await self._fault.inject(environment, target, trigger) for target in targets]
        self._context.invalidate_snapshot()
        self._set_signal("fired")
        if spec.id:
            self._trigger_connections[spec.id] = (
                trigger.connection if isinstance(trigger, ExchangeTrigger) else None
            )
            # Whatever waits for this fault is armed before the held process continues.
            await asyncio.sleep(0)
        if trigger:
            trigger.release()
        self._heal_tasks.append(
            self._context.start_task(self._heal_fault(actors, undos, observer), eager=True)
        )

    async def _heal_fault(self, actors: list[Actor], undos: list[Undo | None], observer: HitObserver) -> None:
        spec, traits, jobs = self.spec, self._fault.traits, self._environment.jobs
        if (duration := self._fault.duration) == "forever":
            for actor in actors:
                actor.permanent_fault_count += any(undos) and not traits.affects_all_jobs
            self.permanent_firings.append(observer)
            jobs.mark_progress()
            return
        if spec.until:
            await self._signals[spec.until].wait()
        elif duration:
            await self._clock.sleep_paused(duration)
        with self._clock.pause_active_time():
            for undo in filter(None, undos):
                await undo()
        if "links" in traits.target_kinds:
            for actor in actors:
                actor.traffic.mark_disrupted()
        affected = observer.list_affected()
        self._context.record_event(FaultHealed(self._clock.now(), self._index, bool(affected), affected))
        # The wait for recovery counts from here.
        jobs.mark_progress()
        self._context.invalidate_snapshot()
