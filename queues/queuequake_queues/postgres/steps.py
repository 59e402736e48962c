"""A queue in a table: claimed with SKIP LOCKED in a short transaction, and held by a lease."""

from collections.abc import Sequence

from queuequake_queues.postgres import Options
from queuequake_queues.postgres.table import JobsTable
from queuequake_queues.shared.steps import Job, LeasedSteps


class Postgres(JobsTable[Options], LeasedSteps[Options]):
    def claim(self) -> Sequence[Job]:
        return [Job(*row) for row in self.db.run("claim", batch=self.options.batch, lease=self.options.lease)]

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.db.run("heartbeat", id=job.id, token=job.token, lease=self.options.lease)

    def sweep(self) -> None:
        self.db.run("sweep", limit=self.get_rescue_limit())
