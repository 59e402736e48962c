"""The relay marks a row as published before it publishes it."""

from queuequake_queues.outbox.steps import Outbox
from queuequake_queues.shared.steps import Order


class Bug(Outbox):
    def forward_row(self, row_id: int, key: str, delay: float) -> None:
        self.mark_published(row_id)
        self.publish(Order(key, delay))
