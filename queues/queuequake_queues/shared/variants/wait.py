"""`wait: N` on Redis"""

from queuequake_queues.shared.options import ReplicationOptions
from queuequake_queues.shared.redis_steps import RedisSteps
from queuequake_queues.shared.steps import Order, UnconfirmedEnqueueError


class WaitUnchecked(RedisSteps[ReplicationOptions]):
    """Calls WAIT and ignores its reply. WAIT does not fail when it times out: it returns a lower count."""

    def publish(self, order: Order) -> None:
        super().publish(order)
        self.check_replica_count(self.client.wait(self.options.wait, round(self.options.wait_timeout * 1000)))

    def check_replica_count(self, replicas: int) -> None:
        pass


class Wait(WaitUnchecked):
    def check_replica_count(self, replicas: int) -> None:
        if replicas < self.options.wait:
            raise UnconfirmedEnqueueError(f"WAIT returned {replicas}, but wait={self.options.wait}")
