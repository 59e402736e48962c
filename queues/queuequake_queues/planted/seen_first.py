"""To skip duplicates the worker marks a job as seen, before its effect."""

from queuequake_queues.redis_reliable_list.steps import ReliableList
from queuequake_queues.shared.steps import Job


class Bug(ReliableList):
    def perform(self, job: Job) -> None:
        if self.client.set(f"seen:{job.key}:{job.failures}", 1, nx=True):
            super().perform(job)
