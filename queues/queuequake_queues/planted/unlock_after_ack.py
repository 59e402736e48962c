"""The uniqueness lock is released in a statement of its own, after the ack."""

from queuequake_queues.postgres.variants.unique import Unique
from queuequake_queues.shared.steps import Job


class Bug(Unique):
    def ack(self, job: Job) -> None:
        super().ack(job)
        self.db.run("unlock_value", key=job.key)
