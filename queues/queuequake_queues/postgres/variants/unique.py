"""`unique: on`: an enqueue is discarded while a job with its `unique` value is ready or running."""

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Order


class Unique(Postgres):
    def insert(self, order: Order) -> None:
        if order.unique is None or self.db.run("lock_value", value=order.unique, key=order.key):
            super().insert(order)
