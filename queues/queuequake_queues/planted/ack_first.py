"""A job is acknowledged as soon as it is read, before its effect."""

from collections.abc import Sequence

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import RedisStream
from queuequake_queues.shared.steps import Job


class Bug(RedisStream[Options]):
    def claim(self) -> Sequence[Job]:
        jobs = super().claim()
        for job in jobs:
            self.ack(job)
        return jobs
