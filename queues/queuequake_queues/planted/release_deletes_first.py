"""A retry that falls due is removed from the schedule, and only then pushed."""

from queuequake_queues.redis_reliable_list.steps import ReliableList


class Bug(ReliableList):
    def sweep(self) -> None:
        for payload in self.script("take_due"):
            self.push(payload)
        super().sweep()
