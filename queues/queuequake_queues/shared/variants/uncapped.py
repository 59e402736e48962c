"""`cap_rescues: off`"""

from queuequake_queues.shared.options import LeaseOptions
from queuequake_queues.shared.steps import LeasedSteps


class Uncapped(LeasedSteps[LeaseOptions]):
    """The tutorial's sweep, which requeues a job without limit, even if it crashes its worker."""

    def get_rescue_limit(self) -> int:
        return 2**31 - 1
