"""`reaper: off` on Redis"""

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.redis_steps import RedisSteps


class RedisNoReaper(RedisSteps[CommonOptions]):
    """Delayed jobs are still released, but a claimed job stays claimed."""

    def sweep(self) -> None:
        self.script("release")
