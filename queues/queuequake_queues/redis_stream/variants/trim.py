"""`trim: off` and `trim: maxlen`"""

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import RedisStream
from queuequake_queues.shared.redis_steps import READY_KEY


class NoTrim(RedisStream[Options]):
    def trim(self) -> None:
        pass


class MaxLen(NoTrim):
    """The tutorial's cap, which keeps the newest entries whether or not the older ones are finished."""

    def push(self, payload: str) -> None:
        self.client.xadd(READY_KEY, {"job": payload}, maxlen=self.options.maxlen, approximate=False)
