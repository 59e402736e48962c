"""A pop and a push stand in for the atomic move to the worker's own list."""

from collections.abc import Sequence

from queuequake_queues.redis_reliable_list.steps import ReliableList
from queuequake_queues.shared.redis_steps import READY_KEY
from queuequake_queues.shared.steps import Job


class Bug(ReliableList):
    def claim(self) -> Sequence[Job]:
        if not (popped := self.client.brpop([READY_KEY], self.options.poll)):
            return []
        _, payload = popped
        self.client.lpush(self.processing_list_key, payload)
        return [self.parse_job(payload, payload)]
