"""`publish: before-commit`"""

from queuequake_queues.dual_write.steps import DualWrite
from queuequake_queues.shared.steps import Order


class BeforeCommit(DualWrite):
    """Publishes the job before the order commits, so the order may still roll back."""

    def enqueue(self, order: Order) -> None:
        with self.order_transaction(order):
            self.publish(order)
