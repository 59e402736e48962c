"""After a rescue, the reaper makes every waiting job due at once."""

from queuequake_queues.postgres.steps import Postgres


class Bug(Postgres):
    def sweep(self) -> None:
        if self.db.run("sweep", limit=self.get_rescue_limit()):
            self.db.run("reset_delays")
