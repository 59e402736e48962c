"""What the sink does with a delivery: before-effect, work, apply, after-effect, reply."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from queuequake import limits
from queuequake.client import PERMANENT
from queuequake.history.events import (
    DeliveryAborted,
    EffectApplied,
    EffectRefused,
    EffectSkipped,
    PointReached,
)
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import AFTER_EFFECT, BEFORE_EFFECT, Case
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
from queuequake.trial.sink.calls import CallConnection, Caller, PointTrigger
from queuequake.trial.sink.idempotency import IDEMPOTENCY_POLICIES, AtomicPolicy
from queuequake.trial.sink.ticks import TickRecorder
from queuequake.trial.triggers import TriggerBus

OK, _ERROR = 200, 500
# How long a call may wait for the producer to report whose ref it carries.
_REF_TIMEOUT = 1.0


@dataclass
class SinkOutage:
    """One way in which faults make an effect unavailable."""

    fault_count: int = 0  # active now
    affected_count: int = 0  # deliveries that ran into it
    waiting_count: int = 0  # those of them that still wait


@dataclass(slots=True)
class Delivery:
    connection: CallConnection
    caller: Caller
    effect: str | None
    job: TrackedJob
    idempotency_key: str | None
    attempt: int
    earlier_owner: str | None = None  # of the idempotency key, as the delivery arrived
    is_decided: bool = False  # its effect is being applied, skipped or refused


class DeliveryHandler:
    def __init__(self, context: TrialContext, jobs: JobRegistry, triggers: TriggerBus, case: Case) -> None:
        self._context = context
        self._clock = context.clock
        self._jobs = jobs
        self._triggers = triggers
        self._default_work = case.work
        self.ticks = TickRecorder(context, case.periodic)
        self.effects = case.named_effects
        self.default_effect = case.default_effect
        self.idempotency = AtomicPolicy() if self.effects else IDEMPOTENCY_POLICIES[case.sink]()
        self.open_calls: dict[CallConnection, Caller] = {}
        self.provider_task_count = 0  # requests that a provider works on, whether or not their caller waits
        self.delivery_count = 0  # without the canaries
        self.last_delivery_at = 0.0  # when the last of those ended
        self.failures = defaultdict[str | None, SinkOutage](SinkOutage)  # by effect
        self.stalls = defaultdict[str | None, SinkOutage](SinkOutage)
        # The first canary is held at each effect, while the store is inspected.
        self.canary_hold_seconds = 0.0
        self.canary_holds: list[tuple[str, asyncio.Event]] = []  # with the actor; setting the event ends it
        job_count = sum(batch.count for batch in case.jobs) * max(len(self.effects), 1)
        self._remaining_calls = limits.SINK_CALLS + limits.SINK_CALLS_PER_JOB * job_count

    async def handle_effect(
        self,
        connection: CallConnection,
        caller: Caller,
        name: str,
        effect: str | None,
        idempotency_key: str | None,
    ) -> int:
        """Return the HTTP status of a delivery of the job called `name`."""
        if self.ticks.is_tick(name, effect):
            return await self._deliver_tick(connection, caller, name or idempotency_key)
        actor, job, delivery = caller.actor, None, None
        self.open_calls[connection] = caller
        try:
            job = await self._identify_job(name, caller)
            self._jobs.record_delivery(job, caller.name, effect)
            if actor:
                actor.holdings.open_call(job, self._clock.now())
            if job.is_canary:
                if effect and idempotency_key:
                    await self.idempotency.claim_key(idempotency_key, job.key, None)
                return await self._deliver_canary(caller, job, effect)
            attempt = job.get_effect(effect).delivery_count
            delivery = Delivery(connection, caller, effect, job, idempotency_key, attempt)
            return await self._deliver_job(delivery)
        finally:
            del self.open_calls[connection]
            if job and delivery and not delivery.is_decided:
                self._jobs.record_event(job, DeliveryAborted(self._clock.now(), job.key, caller.name, effect))
            if not (job and job.is_canary):
                self.last_delivery_at = self._clock.now()
            if actor and job:
                actor.holdings.close_call(job, self._clock.now(), is_delivery=not caller.is_dead)
            self._context.invalidate_snapshot()

    async def handle_point(self, connection: CallConnection, caller: Caller, point: str, name: str) -> int:
        if self.ticks.is_tick(name, None):
            await self._pass_tick_point(point, connection, name)
            return OK
        # A producer that marks a point cannot answer until the sink does.
        may_wait = not (caller.actor and caller.actor.role.enqueues)
        job = await self._identify_job(name, caller, may_wait=may_wait)
        if not job.is_canary:
            event = PointReached(self._clock.now(), job.key, caller.name, mask_secrets(point))
            self._jobs.record_event(job, event)
            await self._pass_point(point, connection, job, None)
        return OK

    async def _deliver_tick(self, connection: CallConnection, caller: Caller, key: str | None) -> int:
        """A tick is no job: it is no progress, and it leaves the last inspection current."""
        await self._pass_tick_point(BEFORE_EFFECT, connection, key)
        await self._clock.wait_until(lambda: not _is_frozen(caller))
        if connection.is_disconnected:
            return _ERROR
        self.ticks.record_tick(key, caller.name)
        await self._pass_tick_point(AFTER_EFFECT, connection, key)
        return OK

    async def _pass_tick_point(self, point: str, connection: CallConnection, key: str | None) -> None:
        if self.ticks.is_window_open:
            # It has no number, so only `job: any` matches it.
            tick = TrackedJob(mask_secrets(key or "tick"), self._clock.now())
            await self._pass_point(point, connection, tick, None)

    async def _deliver_canary(self, caller: Caller, job: TrackedJob, effect: str | None) -> int:
        self._jobs.record_effect(job, EffectApplied(self._clock.now(), job.key, caller.name, effect))
        if self.canary_hold_seconds:
            self.canary_holds.append((caller.name, released := asyncio.Event()))
            asyncio.get_running_loop().call_later(self.canary_hold_seconds, released.set)
            self._clock.notify_waiters()
            await released.wait()
        return OK

    async def _deliver_job(self, delivery: Delivery) -> int:
        connection, job, effect = delivery.connection, delivery.job, delivery.effect
        self.delivery_count += 1
        key = delivery.idempotency_key
        # The app may call the job by its key and by its ref; at the plain sink both are the same key.
        if not effect and (not key or key in (job.key, job.ref)):
            delivery.idempotency_key = key = job.early_ref or job.key
        if key:
            delivery.earlier_owner = self.idempotency.find_owner(key)
        await self._pass_point(BEFORE_EFFECT, connection, job, effect)
        if effect and self.effects[effect].is_provided:
            await self._clock.wait_until(lambda: not _is_frozen(delivery.caller))
            if connection.is_disconnected:
                return _ERROR
            status = await asyncio.shield(
                self._context.start_task(self._act_as_provider(delivery), eager=True)
            )
        else:
            await self._do_work(delivery, waits_for_caller=True)
            if connection.is_disconnected:
                return _ERROR
            # Once begun, the effect is recorded whatever becomes of the caller.
            task = self._context.start_task(self._apply_effect(delivery), eager=True)
            status = task.result() if task.done() else await asyncio.shield(task)
        if status == OK:
            await self._pass_point(AFTER_EFFECT, connection, job, effect)
        return status

    async def _act_as_provider(self, delivery: Delivery) -> int:
        """A provider that has received a request acts on it, even if its client has timed out or died."""
        self.provider_task_count += 1
        try:
            await self._do_work(delivery, waits_for_caller=False)
            return await self._apply_effect(delivery)
        finally:
            self.provider_task_count -= 1
            self.last_delivery_at = self._clock.now()
            self._context.invalidate_snapshot()

    async def _do_work(self, delivery: Delivery, *, waits_for_caller: bool) -> None:
        batch, stall = delivery.job.batch, self.stalls[delivery.effect]
        work = self._default_work if not batch or batch.work is None else batch.work
        if work and self._is_batch_effect(delivery):
            await asyncio.sleep(work)

        def is_blocked() -> bool:
            return bool(stall.fault_count or (waits_for_caller and _is_frozen(delivery.caller)))

        while is_blocked():
            if not stall.fault_count:
                await self._clock.wait_until(lambda: stall.fault_count or not is_blocked())
                continue
            stall.affected_count += 1
            stall.waiting_count += 1
            try:
                await self._clock.wait_until(lambda: not stall.fault_count)
            finally:
                stall.waiting_count -= 1

    def _is_batch_effect(self, delivery: Delivery) -> bool:
        """Whether the batch's `work` and `fail` apply to this delivery."""
        batch = delivery.job.batch
        return delivery.effect == ((batch and batch.effect) or self.default_effect)

    async def _apply_effect(self, delivery: Delivery) -> int:
        delivery.is_decided = True
        if status := await self._apply_failure(delivery):
            return status
        job, actor_name, key, owner = delivery.job, delivery.caller.name, delivery.idempotency_key, None
        if key:
            owner = await self.idempotency.claim_key(key, job.key, delivery.earlier_owner)
        now = self._clock.now()
        if owner is None:
            self._jobs.record_effect(job, EffectApplied(now, job.key, actor_name, delivery.effect))
        else:
            other_owner = None if owner == job.key else owner
            self._jobs.record_effect(
                job, EffectSkipped(now, job.key, actor_name, other_owner, delivery.effect)
            )
        return OK

    async def _apply_failure(self, delivery: Delivery) -> int | None:
        """Return the error status if the batch's `fail` or a fault refuses this delivery."""
        job, caller, effect, now = delivery.job, delivery.caller, delivery.effect, self._clock.now()
        mode = job.batch.fail if job.batch and self._is_batch_effect(delivery) else None
        if mode == "crash" and caller.actor:
            self._jobs.record_event(job, EffectRefused(now, job.key, caller.name, "crash", effect))
            await caller.actor.kill()
            return _ERROR
        failure = self.failures[effect]
        failure.affected_count += bool(failure.fault_count)
        if not (failure.fault_count or (delivery.attempt <= mode if isinstance(mode, int) else mode)):
            return None
        is_permanent = mode == "permanent"
        event = EffectRefused(now, job.key, caller.name, "permanent" if is_permanent else "error", effect)
        self._jobs.record_event(job, event)
        return PERMANENT if is_permanent else _ERROR

    async def _pass_point(
        self, point: str, connection: CallConnection, job: TrackedJob, effect: str | None
    ) -> None:
        if self._triggers.is_watched(point) and not connection.is_disconnected:
            released = asyncio.Event()
            if self._triggers.publish_event(PointTrigger(point, released.set, connection, job, effect)):
                await released.wait()

    async def _identify_job(self, name: str, caller: Caller, *, may_wait: bool = True) -> TrackedJob:
        jobs = self._jobs
        self._remaining_calls -= 1
        if self._remaining_calls < 0 or len(jobs.foreign_jobs) > limits.FOREIGN_KEYS:
            limit = "calls" if self._remaining_calls < 0 else "keys that the harness never made"
            self._context.abort_trial(
                f"the app flooded the sink: it is over the limit of {limit} (see docs/limits.md)"
            )
            raise asyncio.CancelledError
        job = jobs.find_job(name)
        # A ref that is new, or that a store may have issued again, can be ahead of its producer's answer.
        may_be_reissued = job and (job.delivery_count or job.offered_at < jobs.store_fault_at)
        if may_wait and jobs.enqueueing and (not job or (job.key != name and may_be_reissued)):
            open_enqueues, earlier_job = list(jobs.enqueueing), job
            own_enqueue = caller.actor.job if caller.actor else None
            await self._clock.wait_until(
                lambda: jobs.find_job(name) is not earlier_job or all(each.answer for each in open_enqueues),
                # No later event would explain a canary's ref.
                None if any(each.is_canary for each in open_enqueues) and not own_enqueue else _REF_TIMEOUT,
            )
            job = jobs.find_job(name)
            # An endpoint that makes the call itself cannot reply, and report the ref, until this returns.
            if not job and own_enqueue and not own_enqueue.answer and own_enqueue.assumed_ref in (None, name):
                own_enqueue.assumed_ref = name
                return own_enqueue
        return job or jobs.add_foreign_job(mask_secrets(name))


def _is_frozen(caller: Caller) -> bool:
    return bool(caller.actor and caller.actor.is_frozen)
