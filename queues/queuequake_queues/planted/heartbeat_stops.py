"""The heartbeat stops for good after its first connection error."""

from collections.abc import Sequence

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job


class Bug(Postgres):
    has_failed = False

    def handle_store_error(self, error: Exception) -> None:
        super().handle_store_error(error)
        self.has_failed = True

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        if not self.has_failed:
            super().heartbeat(jobs)
