"""`retry_permanent: on`"""

from queuequake import EffectFailed

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.steps import Steps


class RetryPermanent(Steps[CommonOptions]):
    """Treats every error as transient."""

    def is_permanent_error(self, error: EffectFailed) -> bool:
        return False
