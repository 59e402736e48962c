"""`sweep: worker-clock`"""

import time

from queuequake_queues.postgres.steps import Postgres


class WorkerClock(Postgres):
    """Compares each lease's deadline with the worker's wall clock instead of the server's."""

    def sweep(self) -> None:
        self.db.run("sweep_expired_before", cutoff=time.time(), limit=self.get_rescue_limit())
