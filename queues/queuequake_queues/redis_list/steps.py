"""LPUSH and BRPOP. From the pop onwards, the worker's memory holds the only copy of the job."""

from collections.abc import Sequence

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.redis_steps import READY_KEY, RedisSteps
from queuequake_queues.shared.steps import Job


class RedisList[O: CommonOptions](RedisSteps[O]):
    def push(self, payload: str) -> None:
        self.client.lpush(READY_KEY, payload)

    def claim(self) -> Sequence[Job]:
        popped = self.client.brpop([READY_KEY], self.options.poll)
        return [self.parse_job(popped[1], popped[1])] if popped else []

    def ack(self, job: Job) -> None:
        """BRPOP has already removed the job."""

    def sweep(self) -> None:
        self.script("release")
