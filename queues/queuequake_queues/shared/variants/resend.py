"""`resend: on`"""

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.steps import Order, Rejected, Steps, UnconfirmedEnqueueError


class Resend(Steps[CommonOptions]):
    """Resends an enqueue once if it got no reply, as many clients do by default."""

    def enqueue(self, order: Order) -> None:
        try:
            super().enqueue(order)  # type: ignore[safe-super]
        except Rejected:
            raise
        except self.errors:
            self.close()
            try:
                super().enqueue(order)  # type: ignore[safe-super]
            except Rejected as error:
                raise UnconfirmedEnqueueError(
                    f"the enqueue got no reply, and the resend was rejected: {error}"
                ) from error
