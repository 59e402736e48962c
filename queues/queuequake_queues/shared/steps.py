"""The steps of a queue. A reference queue implements them; a variant overrides one."""

# The steps that only some queues need do nothing by default.
# ruff: noqa: B027

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import queuequake
from msgspec import Struct
from queuequake.extend import State

from queuequake_queues.shared.options import CommonOptions, LeaseOptions
from queuequake_queues.shared.queries import Queries

POINTS = ("before-enqueue", "after-enqueue", "after-claim", "before-ack", "after-ack", "before-retry")
# 2 ** MAX_EXPONENT exceeds any practical `max_backoff`, and the power cannot overflow a float.
MAX_EXPONENT = 40


class Order(Struct, frozen=True):
    """An enqueue request to a producer."""

    key: str
    delay: float = 0.0
    rollback: bool = False
    unique: str | None = None
    group: str | None = None


class Job(Struct, frozen=True):
    """A job that a worker has claimed."""

    key: str
    id: int | str  # assigned by the store
    failures: int
    token: str = ""  # on PostgreSQL: the claim's fencing token
    payload: str = ""  # on Redis: the serialized job


class Rejected(Exception):
    """The order was certainly not accepted."""


class UnconfirmedEnqueueError(Exception):
    """The store replied, but the order may still be lost."""


@contextmanager
def reject_on_errors(*errors: type[Exception]) -> Iterator[None]:
    """Convert `errors` to `Rejected`, in a block where they prove that the order was not accepted."""
    try:
        yield
    except errors as error:
        raise Rejected(str(error)) from error


class Steps[O: CommonOptions](ABC):
    """A queue client for a single thread. It connects on first use, and again after `close`."""

    # Subclasses add their client library's errors. On any of these, the loops reconnect and continue.
    errors: tuple[type[Exception], ...] = (Rejected, UnconfirmedEnqueueError)

    def __init__(self, options: O, queries: Queries) -> None:
        self.options = options
        self.queries = queries

    def setup(self) -> None:
        """Prepare an empty store."""

    def close(self) -> None:
        """Close all connections, which aborts any open transaction."""

    def handle_store_error(self, error: Exception) -> None:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        self.close()

    @abstractmethod
    def enqueue(self, order: Order) -> None:
        """Return once the order is accepted. Any error but `Rejected` leaves that unknown."""

    @abstractmethod
    def claim(self) -> Sequence[Job]:
        """Claim the next jobs. May block for up to `options.poll` seconds."""

    @abstractmethod
    def ack(self, job: Job) -> None: ...

    @abstractmethod
    def retry(self, job: Job, delay: float, error: str) -> None: ...

    @abstractmethod
    def bury(self, job: Job, error: str) -> None:
        """Keep the job as a dead letter, with its payload and its error."""

    @abstractmethod
    def sweep(self) -> None:
        """Reclaim jobs whose lease has expired. Called only while the worker has no claimed job."""

    @abstractmethod
    def unfinished(self) -> Iterable[tuple[str, State]]:
        """Return (key, state) for each unfinished job, without writing to the store."""

    @abstractmethod
    def replay_dead(self) -> None:
        """Requeue each dead letter with its counters reset."""

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        """Renew the leases on these jobs, in a queue that has leases."""

    def wake(self) -> None:
        """Wait until there may be a job, in a queue whose claim does not block."""

    def work(self, job: Job) -> None:
        """Run `job`, then ack, retry or bury it. The ack is last, so a crash causes a redelivery."""
        try:
            self.perform(job)
        except queuequake.EffectFailed as error:
            queuequake.point("before-retry", job.key)
            if self.is_permanent_error(error) or job.failures + 1 >= self.options.attempts:
                self.bury(job, str(error))
            else:
                self.retry(job, self.apply_jitter(self.compute_backoff(job)), str(error))
        else:
            queuequake.point("before-ack", job.key)
            self.ack(job)
            queuequake.point("after-ack", job.key)

    def perform(self, job: Job) -> None:
        queuequake.effect(job.key, idempotency_key=self.get_idempotency_key(job))

    def get_idempotency_key(self, job: Job) -> str | None:
        """Return the key to send to the sink. None selects `job.key`, assigned before the enqueue."""
        return None

    def is_permanent_error(self, error: queuequake.EffectFailed) -> bool:
        return error.permanent

    def compute_backoff(self, job: Job) -> float:
        growth = self.options.backoff_factor ** min(job.failures, MAX_EXPONENT)
        return min(self.options.backoff * growth, self.options.max_backoff)

    def apply_jitter(self, delay: float) -> float:
        return random.uniform(0, delay)


class LeasedSteps[O: LeaseOptions](Steps[O]):
    def get_rescue_limit(self) -> int:
        """Return how many times `sweep` reclaims a job before it dead-letters it."""
        return self.options.rescues
