"""The reaper deletes an abandoned job before it requeues it. It takes a second fault to show."""

from queuequake_queues.redis_reliable_list.steps import ReliableList
from queuequake_queues.shared.redis_steps import READY_KEY


class Bug(ReliableList):
    def sweep(self) -> None:
        for abandoned in self.script("sweep", lease=self.lease):
            while payload := self.client.lpop(abandoned):
                self.client.rpush(READY_KEY, payload)
