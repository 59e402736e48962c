"""`group_start: $`"""

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import RedisStream


class GroupAtEnd(RedisStream[Options]):
    """The tutorial's group, which sees only what is added after it was created."""

    group_start = "$"
