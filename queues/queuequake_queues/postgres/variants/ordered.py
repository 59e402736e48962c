"""`ordered: on`: the jobs of a `group` run one at a time, in the order of their enqueues."""

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Order


class Ordered(Postgres):
    def insert(self, order: Order) -> None:
        if order.group is None:
            super().insert(order)
        else:
            self.db.run("lock_group", group=order.group)
            self.db.run("enqueue_in_group", key=order.key, delay=order.delay, group=order.group)
