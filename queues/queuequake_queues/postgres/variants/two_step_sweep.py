"""`sweep: stale-read` and `sweep: recheck`"""

import queuequake

from queuequake_queues.postgres.steps import Postgres


class StaleRead(Postgres):
    """Reads the expired jobs, and then updates them without checking them again."""

    update_query = "rescue"

    def sweep(self) -> None:
        for key, job_id in self.db.run("expired"):
            queuequake.point("before-rescue", key)
            self.db.run(self.update_query, id=job_id, limit=self.get_rescue_limit())


class Recheck(StaleRead):
    update_query = "rescue_if_expired"
