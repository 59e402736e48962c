"""`enqueue: after-commit` and `enqueue: no-order`"""

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Order, Rejected


class AfterCommit(Postgres):
    """Inserts the job in a separate transaction, so it is not atomic with the order."""

    def enqueue(self, order: Order) -> None:
        with self.order_transaction(order):
            pass
        with self.suppress_post_commit_errors():
            self.insert(order)


class NoOrder(Postgres):
    """One statement and no business data, comparable to a push to Redis."""

    def enqueue(self, order: Order) -> None:
        if order.rollback:
            raise Rejected("the order was rolled back")
        self.insert(order)
