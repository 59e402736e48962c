"""A jobs table with notifications: the base of the `postgres` and `advisory-lock` queues."""

from collections.abc import Iterable

from queuequake.extend import State

from queuequake_queues.shared.database import DatabaseClient, PostgresSteps
from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.queries import Queries
from queuequake_queues.shared.steps import Job, Order


class JobsTable[O: CommonOptions](PostgresSteps[O]):
    def __init__(self, options: O, queries: Queries) -> None:
        super().__init__(options, queries)
        self.listener = DatabaseClient(queries, options.timeout)

    def close(self) -> None:
        super().close()
        self.listener.close()

    def enqueue(self, order: Order) -> None:
        with self.order_transaction(order):
            self.insert(order)

    def insert(self, order: Order) -> None:
        self.db.run("enqueue", key=order.key, delay=order.delay)

    def ack(self, job: Job) -> None:
        self.db.run("ack", id=job.id, token=job.token)

    def retry(self, job: Job, delay: float, error: str) -> None:
        self.db.run("retry", id=job.id, token=job.token, delay=delay, error=error)

    def bury(self, job: Job, error: str) -> None:
        self.db.run("bury", id=job.id, token=job.token, error=error)

    def wake(self) -> None:
        if self.listener.current_connection is None:
            # Return immediately: a job inserted before LISTEN has no notification.
            self.listener.run("listen")
        else:
            # Notifications can be lost, and retries have none, so the timeout is the fallback poll.
            self.wait_for_notification(self.options.poll)

    def wait_for_notification(self, timeout: float) -> bool:
        return bool(list(self.listener.connection.notifies(timeout=timeout, stop_after=1)))

    def unfinished(self) -> Iterable[tuple[str, State]]:
        return self.db.run("unfinished")

    def replay_dead(self) -> None:
        self.db.run("replay_dead")
