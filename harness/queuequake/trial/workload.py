"""The load: batches of jobs, each given to whichever producer is ready."""

import asyncio

from queuequake.scenario.model import Batch, Case
from queuequake.trial.actors.producer import Producer
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
from queuequake.trial.stores import StoreGroup
from queuequake.trial.triggers import TriggerBus

# Timers are late by a millisecond or so. A longer lag is an outage, which no burst should make up for.
_MAX_CATCH_UP = 0.02
_MAX_PRODUCER_TIMEOUTS = 3
# A predicate on the clock would be evaluated at every job.
_MIN_CHECK_INTERVAL = 0.1


class Workload:
    def __init__(
        self,
        context: TrialContext,
        jobs: JobRegistry,
        triggers: TriggerBus,
        stores: StoreGroup,
        producers: list[Producer],
        case: Case,
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._jobs = jobs
        self._signals = triggers.signals
        self._stores = stores
        self._producers = producers
        self._case = case
        self._pending_sequence_count = 0  # sequences of batches that are not yet enqueued
        self._running_sequence_count = 0  # those of them that have started
        self._offering_batch_count = 0  # batches with keys still to give out

    @property
    def is_done(self) -> bool:
        return not self._pending_sequence_count

    @property
    def is_idle(self) -> bool:
        """Whether whatever is left of it waits for a fault."""
        return not self._running_sequence_count

    @property
    def is_enqueueing(self) -> bool:
        """Whether a producer that can reach the store has a job to enqueue."""
        available = (each for each in self._producers if not (each.is_retired or each.is_cut_off))
        return any(producer.job or self._offering_batch_count for producer in available)

    def start(self, producer_timeout: float) -> None:
        self._start_sequence([batch for batch in self._case.jobs if not batch.when], None)
        for batch in self._case.jobs:
            if batch.when:
                self._start_sequence([batch], batch.when)
        self._context.start_task(self._replace_unresponsive_producers(producer_timeout))

    def wait_for_schedule(self, seconds: float) -> None:
        """Keep the load pending for `seconds`, which do not count towards any timeout."""

        async def wait() -> None:
            await self._clock.sleep_paused(seconds)
            self._pending_sequence_count -= 1
            self._jobs.mark_progress()
            self._context.invalidate_snapshot()

        self._pending_sequence_count += 1
        self._context.start_task(wait(), eager=True)

    def retire_producers(self) -> None:
        """Give up on those that a fault keeps from the store. Jobs that none takes are never offered."""
        for producer in self._producers:
            producer.is_retired |= producer.is_cut_off
        self._clock.notify_waiters()

    def _start_sequence(self, batches: list[Batch], signal_name: str | None) -> None:
        self._pending_sequence_count += 1
        self._context.start_task(self._enqueue_sequence(batches, signal_name), eager=True)

    async def _enqueue_sequence(self, batches: list[Batch], signal_name: str | None) -> None:
        if signal_name:
            await self._signals[signal_name].wait()
        self._running_sequence_count += 1
        for batch in batches:
            await self._enqueue_batch(batch)
        self._running_sequence_count -= 1
        self._pending_sequence_count -= 1
        if not signal_name:
            self._signals["enqueued"].set()
        self._context.invalidate_snapshot()

    async def _enqueue_batch(self, batch: Batch) -> None:
        clock, rate = self._clock, batch.rate or self._case.rate
        due_at = clock.now()
        last_jobs: dict[Producer, TrackedJob] = {}
        self._offering_batch_count += 1
        for _ in range(batch.count):
            if rate and due_at > clock.now():
                clock.paused_until = max(clock.paused_until, due_at)
                await asyncio.sleep(due_at - clock.now())
            await clock.wait_until(lambda: self._find_ready_producer() or self._is_enqueue_impossible())
            if not (producer := self._find_ready_producer()):
                break
            last_jobs[producer] = producer.offer_job(batch)
            if rate:
                due_at = max(due_at, clock.now() - _MAX_CATCH_UP) + 1 / rate
        self._offering_batch_count -= 1
        await clock.wait_until(lambda: all(job.answer or _is_lost(each) for each, job in last_jobs.items()))

    def _find_ready_producer(self) -> Producer | None:
        # Round robin, so that each producer gets its share however quick the others are.
        producers, first_index = self._producers, self._jobs.offered_count
        for offset in range(len(producers)):
            producer = producers[(first_index + offset) % len(producers)]
            if producer.is_ready and not _is_lost(producer):
                return producer
        return None

    def _is_enqueue_impossible(self) -> bool:
        return bool(self._stores.list_failed()) or all(map(_is_lost, self._producers))

    async def _replace_unresponsive_producers(self, timeout: float) -> None:
        while True:
            now = self._clock.active_time
            offers = (each.offered_at for each in self._producers if each.job and not each.is_cut_off)
            await asyncio.sleep(max(min(offers, default=now) + timeout - now, _MIN_CHECK_INTERVAL))
            for producer in self._producers:
                is_overdue = producer.offered_at < self._clock.active_time - timeout
                if producer.job and is_overdue and not producer.is_cut_off:
                    await self._replace_producer(producer)

    async def _replace_producer(self, producer: Producer) -> None:
        producer.timeout_count += 1
        if producer.permanent_fault_count or not self._stores.is_healthy:
            producer.is_retired = True
        elif producer.timeout_count >= _MAX_PRODUCER_TIMEOUTS:
            producer.is_retired = True
            reason = f"{producer.name} answered none of {_MAX_PRODUCER_TIMEOUTS} keys in a row"
            self._context.record_error(reason, producer.log)
        await producer.kill()
        self._jobs.mark_progress()


def _is_lost(producer: Producer) -> bool:
    return producer.is_retired or bool(producer.permanent_fault_count and producer.is_cut_off)
