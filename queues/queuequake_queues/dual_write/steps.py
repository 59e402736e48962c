"""The order commits in PostgreSQL, and a hook then publishes its job to a Redis stream."""

import queuequake

from queuequake_queues.dual_write import Options
from queuequake_queues.redis_stream.steps import RedisStream
from queuequake_queues.shared.database import PostgresSteps
from queuequake_queues.shared.steps import Order


class DualWrite(PostgresSteps[Options], RedisStream[Options]):
    errors = PostgresSteps.errors + RedisStream.errors

    def enqueue(self, order: Order) -> None:
        with self.order_transaction(order):
            pass
        with self.suppress_post_commit_errors():
            self.publish(order)

    def publish(self, order: Order) -> None:
        queuequake.point("before-publish", order.key)
        super().publish(order)
        queuequake.point("after-publish", order.key)
