"""Two queues behind one switch. Producers write to one or the other; workers serve both."""

from collections.abc import Iterable, Sequence
from typing import Any

from queuequake.extend import State

from queuequake_queues import postgres, redis_stream
from queuequake_queues.migration import Options
from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.redis_stream.steps import RedisStream
from queuequake_queues.shared.queries import Queries
from queuequake_queues.shared.steps import Job, Order, Steps, reject_on_errors


class Migration(Steps[Options]):
    errors = Postgres.errors + RedisStream.errors

    def __init__(self, options: Options, queries: Queries) -> None:
        super().__init__(options, queries)
        timing: dict[str, Any] = {"lease": options.lease, "poll": options.poll, "timeout": options.timeout}
        self.old = RedisStream(redis_stream.Options(**timing), Queries(RedisStream))
        self.new = Postgres(postgres.Options(**timing), Queries(Postgres, Migration))
        self.switched = False

    def setup(self) -> None:
        self.old.setup()
        self.new.setup()

    def close(self) -> None:
        self.old.close()
        self.new.close()

    def cut_over(self) -> None:
        self.new.db.run("cut_over")

    def is_switched(self) -> bool:
        self.switched = self.switched or bool(self.new.db.run("switched"))
        return self.switched

    def get_served_queues(self) -> Sequence[Steps[Any]]:
        """Return both queues: a retry, or a producer with a stale read of the switch, may use the old one."""
        return self.new, self.old

    def get_source_queue(self, job: Job) -> Steps[Any]:
        return self.new if job.token else self.old

    def enqueue(self, order: Order) -> None:
        with reject_on_errors(*self.errors):
            queue = self.new if self.is_switched() else self.old
        queue.enqueue(order)

    def claim(self) -> Sequence[Job]:
        return next(filter(None, (queue.claim() for queue in self.get_served_queues())), ())

    def wake(self) -> None:
        # The claim on the old queue has blocked already.
        if self.old not in self.get_served_queues():
            self.new.wake()

    def sweep(self) -> None:
        for queue in self.get_served_queues():
            queue.sweep()

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        self.get_source_queue(jobs[0]).heartbeat(jobs)

    def ack(self, job: Job) -> None:
        self.get_source_queue(job).ack(job)

    def retry(self, job: Job, delay: float, error: str) -> None:
        self.get_source_queue(job).retry(job, delay, error)

    def bury(self, job: Job, error: str) -> None:
        self.get_source_queue(job).bury(job, error)

    def unfinished(self) -> Iterable[tuple[str, State]]:
        return [*self.old.unfinished(), *self.new.unfinished()]

    def replay_dead(self) -> None:
        self.old.replay_dead()
        self.new.replay_dead()
