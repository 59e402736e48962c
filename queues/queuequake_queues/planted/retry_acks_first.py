"""A retry acknowledges the failed job, and then enqueues it afresh."""

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job, Order


class Bug(Postgres):
    def retry(self, job: Job, delay: float, error: str) -> None:
        self.ack(job)
        self.insert(Order(job.key, delay))
