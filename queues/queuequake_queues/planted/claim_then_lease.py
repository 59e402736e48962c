"""One statement claims a job and a second starts its lease. The sweep passes over a job with no lease."""

from collections.abc import Sequence

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job


class Bug(Postgres):
    def claim(self) -> Sequence[Job]:
        jobs = [Job(*row) for row in self.db.run("claim")]
        self.heartbeat(jobs)
        return jobs
