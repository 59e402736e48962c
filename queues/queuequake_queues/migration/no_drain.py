"""`drain: off`"""

from collections.abc import Sequence
from typing import Any

from queuequake_queues.migration.steps import Migration
from queuequake_queues.shared.steps import Steps


class NoDrain(Migration):
    """The workers switch when the producers do, and abandon the old queue's backlog."""

    def get_served_queues(self) -> Sequence[Steps[Any]]:
        return [self.new if self.is_switched() else self.old]
