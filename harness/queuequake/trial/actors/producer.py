"""A producer: an actor that enqueues one job at a time."""

import asyncio
from abc import ABC, abstractmethod

from queuequake.scenario.model import Batch
from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.actors.actor import Actor, ActorServices
from queuequake.trial.jobs.registry import EnqueueAnswer, TrackedJob

# After any answer but `ok`, so that an outage does not use up the load.
_ERROR_BACKOFF = 0.1


class Producer(Actor, ABC):
    def __init__(self, services: ActorServices, spec: ActorSpec) -> None:
        super().__init__(services, spec)
        self.offered_at = 0.0  # in the clock's active time
        self.timeout_count = 0  # consecutive keys that it did not answer
        self.is_retired = False
        self.last_answer = ""  # as an error message quotes it
        self._is_backing_off = False

    @property
    def is_ready(self) -> bool:
        is_blocked = self._is_backing_off or self.is_frozen or self.is_exit_expected or self.is_retired
        return self.is_alive and not (self.job or is_blocked)

    @property
    @abstractmethod
    def is_starting(self) -> bool:
        """Whether its process has yet to take its first job."""

    @abstractmethod
    def describe_silence(self) -> str:
        """Say what it has failed to do, while an enqueue has no answer."""

    @abstractmethod
    def _send_job(self, job: TrackedJob) -> None: ...

    def offer_job(self, batch: Batch | None) -> TrackedJob:
        """Start the enqueue of a new job of `batch`, or of a canary if that is None."""
        self.job = job = self._jobs.create_job(batch, self.name)
        self.offered_at = self._context.clock.active_time
        self.holdings.open_call(job, self._context.clock.now())
        self._send_job(job)
        return job

    def _close_enqueue(self, job: TrackedJob, answer: EnqueueAnswer | None, ref: str | None) -> None:
        self.job = None
        self.holdings.close_call(job, self._context.clock.now(), is_delivery=False)
        if answer:
            self.timeout_count = 0
        self._jobs.close_enqueue(job, answer, ref)
        if answer != "ok":
            self._is_backing_off = True
            asyncio.get_running_loop().call_later(_ERROR_BACKOFF, self._end_backoff)
        self._context.invalidate_snapshot()

    def _end_backoff(self) -> None:
        self._is_backing_off = False
        self._context.clock.notify_waiters()
