"""BLMOVE keeps a claimed job in a per-worker list, which a reaper empties if the worker dies."""

from collections.abc import Sequence

from queuequake_queues.redis_list.steps import RedisList
from queuequake_queues.redis_reliable_list import Options
from queuequake_queues.shared.redis_steps import READY_KEY
from queuequake_queues.shared.steps import Job, LeasedSteps


class ReliableList(RedisList[Options], LeasedSteps[Options]):
    @property
    def processing_list_key(self) -> str:
        return f"{READY_KEY}:working:{self.name}"

    @property
    def lease(self) -> float:
        """The lease is on the worker, and must also cover the wait in BLMOVE."""
        return self.options.lease + self.options.poll

    def claim(self) -> Sequence[Job]:
        payload = self.client.blmove(READY_KEY, self.processing_list_key, self.options.poll, "RIGHT", "LEFT")
        return [self.parse_job(payload, payload)] if payload else []

    def ack(self, job: Job) -> None:
        self.client.lrem(self.processing_list_key, 1, job.payload)

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        self.script("heartbeat", lease=self.lease)

    def sweep(self) -> None:
        self.script("sweep", lease=self.lease, limit=self.get_rescue_limit())
