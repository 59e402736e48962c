"""The scheduler advances the schedule before it inserts the tick's job."""

from queuequake_queues.postgres.variants.scheduler import Scheduler
from queuequake_queues.shared.steps import Order


class Bug(Scheduler):
    def enqueue_tick(self) -> None:
        for (key,) in self.db.run("advance_schedule", every=self.options.every):
            self.insert(Order(key))
