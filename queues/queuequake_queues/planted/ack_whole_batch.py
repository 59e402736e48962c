"""To save round trips, the first ack of a batch covers all of it."""

from collections.abc import Sequence

from queuequake_queues.redis_stream import Options
from queuequake_queues.redis_stream.steps import CONSUMER_GROUP, RedisStream
from queuequake_queues.shared.redis_steps import READY_KEY
from queuequake_queues.shared.steps import Job


class Bug(RedisStream[Options]):
    unacknowledged: Sequence[Job] = ()

    def claim(self) -> Sequence[Job]:
        self.unacknowledged = super().claim()
        return self.unacknowledged

    def ack(self, job: Job) -> None:
        if batch := self.unacknowledged:
            self.unacknowledged = ()
            self.client.xack(READY_KEY, CONSUMER_GROUP, *(claimed_job.id for claimed_job in batch))
