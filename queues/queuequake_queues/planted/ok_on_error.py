"""The producer takes a broken connection for a lost reply, and assumes that its push arrived."""

import redis

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import RedisStream


class Bug(RedisStream[Options]):
    def push(self, payload: str) -> None:
        try:
            super().push(payload)
        except redis.ConnectionError as error:
            self.handle_store_error(error)
