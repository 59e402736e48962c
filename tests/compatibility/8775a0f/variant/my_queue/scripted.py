"""A variant on Redis that runs a script from the file beside it."""

from queuequake.extend import Queue
from queuequake_queues import redis_stream
from queuequake_queues.redis_stream.steps import RedisStream


class Scripted(RedisStream):
    def perform(self, job):
        if self.script("echo_argument", value=7) == 7:
            super().perform(job)


QUEUE = Queue(
    about="The redis-stream queue, whose effect depends on a script's result.",
    options=redis_stream.Options,
    program=lambda options: redis_stream.program(options, f"{__name__}:Scripted"),
)
