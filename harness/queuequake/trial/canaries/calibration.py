"""The first canary, which proves that the harness sees the app, and starts the actors along the way."""

import asyncio
import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from queuequake.extend import Preset, Program
from queuequake.history.events import InspectorCalibrated
from queuequake.platform.logs import ProcessLog
from queuequake.scenario.units import format_duration
from queuequake.trial.actors.actor import Actor
from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.commands.runner import STEP_TIMEOUT, describe_exit
from queuequake.trial.context import TrialContext
from queuequake.trial.inspection.inspector import InspectionError, Inspector
from queuequake.trial.inspection.snapshot import StoreSnapshot
from queuequake.trial.jobs.holdings import QueueBehaviour
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
from queuequake.trial.sink.deliveries import DeliveryHandler
from queuequake.trial.stores import StoreGroup

# For a step that starts no process, once the step before it is done.
_SHORT_TIMEOUT = 5.0
_ANSWER_TIMEOUT = 15.0
_MAX_FAILURES = 3
_IDLE_SECONDS = 0.25
# Enough for an `inspect` that boots a framework. Without its answer, a fault costs all `recover_within`.
_MAX_HOLD = 10.0
# A longer hold may exceed the app's own timeout for a job.
_HARMLESS_HOLD = 0.75
_VIRTUAL_EFFECT_TIMEOUT = 1200.0


class CanaryError(Exception):
    def __init__(self, failure: str, log: ProcessLog | None) -> None:
        super().__init__(f"the first canary {failure}")
        self.log = log


@dataclass(kw_only=True)
class Calibration:
    context: TrialContext
    jobs: JobRegistry
    actors: ActorGroup
    stores: StoreGroup
    deliveries: DeliveryHandler
    inspector: Inspector
    behaviour: QueueBehaviour
    program: Program
    _may_have_timed_out: bool = field(default=False, init=False)  # the canary, while the sink held it

    async def run_canary(self) -> None:
        """Raises CanaryError."""
        if self.program.setup:
            await self.inspector.record_baseline()
        self.deliveries.canary_hold_seconds = min(_MAX_HOLD, (self.program.lease or math.inf) / 2)
        # The workers wait until the canary has been seen in the store.
        late_workers = [
            each for each in self.actors.workers if self.program.inspect and not each.role.enqueues
        ]
        for actor in self.actors.values():
            if actor not in late_workers:
                actor.enable()
        canary = await self._enqueue_canary()
        try:
            is_listed = await self._check_listed(canary)
            for worker in late_workers:
                worker.enable()
            handlers = await self._follow_canary(canary)
            if not (is_listed or self.behaviour.lists_running):
                self._reject_unlisted(canary)
            await self._wait_for_workers(handlers)
            await self._check_finished(canary, handlers[-1])
            for name, check in self.inspector.checks.items():
                await self.inspector.run_check(name, check)
        except InspectionError as error:
            log = self.context.get_log(error.command_name)
            raise CanaryError(f"could not be inspected: {error}", log) from None
        self.inspector.end_calibration()
        # Nothing is left to fetch, so a request that is still open is a blocking poll.
        for actor in self.actors.consumers:
            self.behaviour.poll_shapes.update(request.shape for request in actor.list_pending_requests())

    async def wait_for_schedulers(self) -> None:
        """A scheduler runs no canary and may connect only at its first tick, but it must have started."""
        clock = self.context.clock
        if not clock.virtual:
            await clock.wait_until(
                lambda: not self._list_unconnected() or self.deliveries.ticks.tick_count, _SHORT_TIMEOUT
            )
            return
        # The clock jumps only once every process is idle. No event reports a jump.
        skipped_seconds, deadline = clock.get_skipped_seconds(), clock.now() + STEP_TIMEOUT
        while clock.get_skipped_seconds() < skipped_seconds + _IDLE_SECONDS and clock.now() < deadline:
            await asyncio.sleep(_IDLE_SECONDS)

    async def _enqueue_canary(self) -> TrackedJob:
        clock, producer = self.context.clock, self.actors.producers[0]
        canary, process = producer.offer_job(None), producer.process
        assert process
        # A producer may be slow to start. One that has read its key and says nothing has usually not flushed.
        deadline = clock.now() + STEP_TIMEOUT
        while not canary.answer and producer.is_starting and clock.now() < deadline:
            # No event reports that it has read.
            await clock.wait_until(lambda: canary.answer, 0.1)
        if not canary.answer and (
            producer.is_starting or not await clock.wait_until(lambda: canary.answer, _ANSWER_TIMEOUT)
        ):
            failure = producer.describe_silence()
        elif canary.answer != "ok":
            # A connection is closed a moment before the exit is seen.
            await clock.wait_until(lambda: not process.is_alive, 0.05)
            failure = (
                f"answered {producer.last_answer}"
                if process.is_alive
                else describe_exit(producer.last_exit_code)
            )
        elif not await clock.wait_until(lambda: producer.traffic.has_ever_connected, _SHORT_TIMEOUT):
            failure = (
                f"did not pass through the harness's link: the producer must connect to {self._format_urls()}"
            )
            raise CanaryError(failure, producer.log)
        else:
            return canary
        raise CanaryError(
            f"was not enqueued: {producer.process_name or 'the producer'} {failure}", producer.log
        )

    async def _check_listed(self, canary: TrackedJob) -> bool:
        """Return False if the canary has yet to be listed, which only one of `app.processes` can explain."""
        # A relay has yet to start, and may be what puts the job where `inspect` reads.
        has_processes = bool(self.actors.workers[0].process_name)
        timeout = STEP_TIMEOUT if self.actors.relays else 0 if has_processes else _SHORT_TIMEOUT
        is_listed = not self.program.inspect or await self._poll_listing(
            lambda listing: canary in listing.states, timeout
        )
        if not (is_listed or has_processes):
            self._reject_unlisted(canary)
        if self.program.committed and canary not in await self.inspector.read_committed():
            log = self.context.get_log("committed")
            raise CanaryError("was accepted, but `committed` did not print its key", log)
        return is_listed

    def _reject_unlisted(self, canary: TrackedJob) -> NoReturn:
        name = canary.ref or canary.key
        hint = f", which should print `{name} ready`"
        if isinstance(self.program.inspect, Preset):
            hint = (
                f": no queued job has {name} among its arguments. If your tasks take an id of your own, "
                "set app.request.ref, return it from the `enqueue` function, or answer `ok KEY REF`"
            )
        raise CanaryError(f"was not listed by `inspect`{hint}", self.context.get_log("inspect"))

    def _list_failing(self) -> list[Actor]:
        """Return the actors that keep crashing, and the workers that keep exiting before they connect."""
        exiting = [actor for actor in self.actors.values() if actor.failure_count >= _MAX_FAILURES]
        unconnected = [worker for worker in self._list_unconnected() if not worker.process_name]
        return [each for each in exiting if each.last_exit_code] + [
            each for each in exiting if each in unconnected
        ]

    def _list_unconnected(self) -> list[Actor]:
        return [worker for worker in self.actors.workers if not worker.traffic.has_ever_connected]

    async def _follow_canary(self, canary: TrackedJob) -> list[Actor]:
        """Wait for each effect of `canary`, and return the actors that applied them."""
        clock, holds, foreign_jobs = self.context.clock, self.deliveries.canary_holds, self.jobs.foreign_jobs
        handlers: list[Actor] = []
        listed_while_held: list[bool | None] = []
        # A job may be due minutes after its enqueue, which costs only a moment on the virtual clock.
        timeout = _VIRTUAL_EFFECT_TIMEOUT if clock.virtual else STEP_TIMEOUT
        started_at, real_deadline = clock.now(), clock.get_real_time() + STEP_TIMEOUT
        pending_effects = list(self.inspector.counted_effects)
        while holds or not canary.is_done or pending_effects:
            if holds:
                actor_name, released = holds.pop(0)
                handlers.append(worker := self.actors.get(actor_name, self.actors.workers[0]))
                if len(handlers) == 1:
                    self.behaviour.boot_time = round(
                        clock.now() - (worker.traffic.resumed_at or clock.now()), 3
                    )
                held_at = clock.now()
                is_listed = canary in (await self.inspector.read_listing()).states
                self._may_have_timed_out |= clock.now() - held_at > _HARMLESS_HOLD
                listed_while_held.append(is_listed or (None if released.is_set() else False))
                released.set()
                continue
            elapsed = clock.now() - started_at
            if foreign_jobs:
                timeout = min(timeout, elapsed + _ANSWER_TIMEOUT)
            if self._list_failing() or elapsed >= timeout or clock.get_real_time() > real_deadline:
                self._reject_unfinished(canary, pending_effects, elapsed)
            if pending_effects and (canary.is_done or not self.deliveries.default_effect):
                # A worker may create its tables as it starts.
                with (
                    suppress(InspectionError)
                    if elapsed < _ANSWER_TIMEOUT and not canary.is_done
                    else nullcontext()
                ):
                    if not (pending_effects := await self.inspector.list_pending_effects(canary)):
                        continue
            # No event reports a change in the app's tables.
            interval = min(max(elapsed / 4, 0.02), timeout - elapsed)
            await clock.wait_until(lambda: holds or self._list_failing(), interval)
        self.deliveries.canary_hold_seconds = 0
        if self.program.inspect and listed_while_held and None not in listed_while_held:
            self.behaviour.lists_running = all(listed_while_held)
        self.context.record_event(
            InspectorCalibrated(clock.now(), self.behaviour.lists_running, self.behaviour.boot_time)
        )
        return handlers or self.actors.workers[:1]

    def _reject_unfinished(self, canary: TrackedJob, pending_effects: list[str], seconds: float) -> NoReturn:
        effects, within = self.deliveries.effects, f"within {format_duration(round(seconds))}"
        served = [
            name for name in effects if effects[name].is_served and not canary.get_effect(name).applied_count
        ]
        actor = (self._list_failing() or self._list_unconnected() or self.actors.workers)[0]
        if self.jobs.foreign_jobs:
            name = next(iter(self.jobs.foreign_jobs))
            cause = (
                f"the handler sent {name!r}, which is neither its key nor the id that its enqueue returned"
            )
        elif actor.failure_count:
            cause = f"{actor.name} {describe_exit(actor.last_exit_code)}"
        elif self._list_unconnected() and not canary.delivery_count:
            cause = f"{actor.name} did not connect to {self._format_urls()} {within}"
        elif not effects:
            cause = f"app.effects names no effect, and no handler called $QUEUEQUAKE_SINK/effect/KEY {within}"
        else:
            names = " or ".join(filter(None, (canary.key, canary.ref)))
            cause = f"nothing that names {names} {'was sent' if served else 'was returned'} {within}"
        failure = (
            f"did not produce the effect {(served or pending_effects)[0]}"
            if effects
            else "did not reach the sink"
        )
        raise CanaryError(f"{failure}: {cause}", self.context.logs.get("sink", actor.log))

    async def _wait_for_workers(self, handlers: list[Actor]) -> None:
        """Wait for every instance of the processes that handled the canary. Others need not use a store."""
        clock, reply_count = self.context.clock, handlers[-1].traffic.reply_count
        process_names = {handler.process_name for handler in handlers}

        def list_awaited() -> list[Actor]:
            return [worker for worker in self._list_unconnected() if worker.process_name in process_names]

        def is_decided() -> bool:
            return not list_awaited() or any(
                worker.failure_count >= _MAX_FAILURES for worker in list_awaited()
            )

        await clock.wait_until(is_decided, STEP_TIMEOUT)
        for worker in list_awaited():
            raise CanaryError(f"ran, but {worker.name} never connected to {self._format_urls()}", worker.log)
        # Waiting for its acknowledgement, if the queue has one, saves an inspection.
        await clock.wait_until(lambda: handlers[-1].traffic.reply_count > reply_count, 0.005)

    async def _check_finished(self, canary: TrackedJob, worker: Actor) -> None:
        clock = self.context.clock
        final_states = (None, "dead") if self._may_have_timed_out else (None,)
        if not await self._poll_listing(lambda each: each.states.get(canary) in final_states, STEP_TIMEOUT):
            state = (await self.inspector.read_listing()).states.get(canary)
            hint = "; does a later task take the same id?" * (state == "delayed")
            raise CanaryError(
                f"ran, but after {STEP_TIMEOUT:g}s `inspect` still lists it as {state}{hint}", worker.log
            )
        deadline = clock.now() + _SHORT_TIMEOUT
        while self.program.effects and canary not in (await self.inspector.read_effect_counts())[None]:
            if clock.now() > deadline:
                raise CanaryError("ran, but `effects` did not count it", self.context.get_log("effects"))

    async def _poll_listing(self, predicate: Callable[[StoreSnapshot], bool], timeout: float) -> bool:
        clock = self.context.clock
        deadline, interval = clock.now() + timeout, 0.005
        while not predicate(await self.inspector.read_listing()):
            if clock.now() > deadline:
                return False
            # No event reports a change in the store.
            await asyncio.sleep(interval := min(2 * interval, 1))
        return True

    def _format_urls(self) -> str:
        return " or ".join(f"${next(iter(each.store.build_environment(0)))}" for each in self.stores.values())
