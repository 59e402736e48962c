"""`read_order: on`"""

from queuequake_queues.dual_write.steps import DualWrite
from queuequake_queues.shared.steps import Job


class ReadOrder(DualWrite):
    """The handler loads its order first, and dead-letters the job if there is none."""

    def work(self, job: Job) -> None:
        if self.db.run("find_order", key=job.key):
            super().work(job)
        else:
            self.bury(job, "order not found")
