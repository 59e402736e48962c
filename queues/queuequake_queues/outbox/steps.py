"""A job is written beside its order, and a relay copies it to a stream. Its row stays until it is done."""

from collections.abc import Iterable

import queuequake
from queuequake.extend import State

from queuequake_queues.outbox import Options
from queuequake_queues.redis_stream.steps import RedisStream
from queuequake_queues.shared.database import PostgresSteps, Row
from queuequake_queues.shared.steps import Job, Order


class Outbox(PostgresSteps[Options], RedisStream[Options]):
    errors = PostgresSteps.errors + RedisStream.errors

    def enqueue(self, order: Order) -> None:
        with self.order_transaction(order):
            self.db.run("enqueue", key=order.key, delay=order.delay)

    def relay(self) -> bool:
        self.reconcile()
        rows = self.fetch_unpublished()
        for row in rows:
            self.forward_row(*row)
        return bool(rows)

    def fetch_unpublished(self) -> list[Row]:
        return self.db.run("unpublished")

    def forward_row(self, row_id: int, key: str, delay: float) -> None:
        """Publish, then mark: a crash between the two repeats the job, where the reverse would lose it."""
        queuequake.point("before-publish", key)
        self.publish(Order(key, delay))
        queuequake.point("after-publish", key)
        self.mark_published(row_id)

    def mark_published(self, row_id: int) -> None:
        self.db.run("mark_published", id=row_id)

    def reconcile(self) -> None:
        """Republish overdue rows whose jobs are no longer in Redis. Skip jobs that are still queued."""
        if not self.db.run("any_overdue", age=self.options.lease):
            return
        # Read Redis first: a job leaves it only after its row is done, which the query then sees.
        redis_states = dict(super().unfinished())
        dead_keys = [key for key, state in redis_states.items() if state == "dead"]
        for key, delay in self.db.run("reconcile", age=self.options.lease, dead=dead_keys):
            if key not in redis_states:
                self.publish(Order(key, delay))

    def ack(self, job: Job) -> None:
        self.db.run("finish", key=job.key)
        super().ack(job)

    def unfinished(self) -> Iterable[tuple[str, State]]:
        # Read the outbox before Redis, so a job that moves between the two reads is still listed.
        rows: dict[str, State] = dict(self.db.run("unfinished"))
        return (rows | dict(super().unfinished())).items()

    def replay_dead(self) -> None:
        super().replay_dead()
        self.db.run("replay_dead")
