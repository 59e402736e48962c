"""`reaper: off`"""

from queuequake_queues.postgres.steps import Postgres


class NoReaper(Postgres):
    def sweep(self) -> None:
        pass
