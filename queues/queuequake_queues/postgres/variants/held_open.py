"""`claim: held-open`"""

from collections.abc import Sequence

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job


class HeldOpen(Postgres):
    """The claim's transaction lasts as long as the job. Its row lock replaces the lease."""

    def claim(self) -> Sequence[Job]:
        self.db.begin()
        if not (jobs := super().claim()):
            self.db.rollback()
        return jobs

    def work(self, job: Job) -> None:
        super().work(job)
        self.db.commit()

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        pass

    def sweep(self) -> None:
        pass
