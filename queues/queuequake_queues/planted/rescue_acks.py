"""A rescued job is acknowledged at once, lest a third worker take it. It takes two faults to show."""

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import RedisStream


class Bug(RedisStream[Options]):
    def sweep(self) -> None:
        super().sweep()
        for job in self.rescued:
            self.ack(job)
