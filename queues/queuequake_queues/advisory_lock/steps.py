"""A queue in a table, where a worker owns a job while its session holds an advisory lock."""

from collections.abc import Sequence

from queuequake_queues.advisory_lock import Options
from queuequake_queues.postgres.table import JobsTable
from queuequake_queues.shared.steps import Job


class AdvisoryLock(JobsTable[Options]):
    def claim(self) -> Sequence[Job]:
        while locked := self.db.run("lock"):
            [(job_id,)] = locked
            for state, *job in self.db.run("claim", id=job_id, limit=self.options.rescues):
                if state == "running":
                    return [Job(*job)]
            self.db.run("unlock", id=job_id)
        return []

    def work(self, job: Job) -> None:
        super().work(job)
        self.db.run("unlock", id=job.id)

    def sweep(self) -> None:
        """A lock ends with its session, so there is nothing to reclaim."""
