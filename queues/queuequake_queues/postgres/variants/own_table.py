"""`handler: own-table` and `handler: with-ack`: the effect is a row in the queue's own database.

The call to the sink only marks the delivery. The rows count as the applied effects.
"""

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.database import Row
from queuequake_queues.shared.steps import Job


class OwnTable(Postgres):
    """The row commits first, and the ack after it."""

    def perform(self, job: Job) -> None:
        super().perform(job)
        self.write_effect(job)

    def write_effect(self, job: Job) -> None:
        self.db.run("write_effect", key=job.key)

    def effects(self) -> list[Row]:
        return self.db.run("effects")


class WithAck(OwnTable):
    """The row and the ack commit together or not at all."""

    def write_effect(self, job: Job) -> None:
        self.db.begin()
        super().write_effect(job)

    def ack(self, job: Job) -> None:
        if self.db.run("ack", id=job.id, token=job.token):
            self.db.commit()
        else:
            self.db.rollback()
