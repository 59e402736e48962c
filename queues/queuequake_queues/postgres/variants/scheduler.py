"""`every: PERIOD`: the workers enqueue a job for each due time, and catch up after an outage."""

from queuequake_queues.postgres.steps import Postgres


class Scheduler(Postgres):
    def sweep(self) -> None:
        super().sweep()
        self.enqueue_tick()

    def enqueue_tick(self) -> None:
        self.db.run("enqueue_tick", every=self.options.every)
