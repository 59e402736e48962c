"""`jitter: off`"""

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.steps import Steps


class NoJitter(Steps[CommonOptions]):
    """Jobs that failed at the same time are retried at the same time."""

    def apply_jitter(self, delay: float) -> float:
        return delay
