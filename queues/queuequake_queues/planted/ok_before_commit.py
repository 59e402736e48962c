"""The producer answers at once, and commits a moment later in the background."""

from threading import Timer

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Order, Rejected

COMMIT_DELAY = 0.01


class Bug(Postgres):
    commit_timer: Timer | None = None

    def enqueue(self, order: Order) -> None:
        if order.rollback:
            raise Rejected("the order was rolled back")
        if self.commit_timer:
            self.commit_timer.join()
        self.db.begin()
        self.db.run("place_order", key=order.key)
        self.insert(order)
        self.commit_timer = Timer(COMMIT_DELAY, self.commit)
        self.commit_timer.start()

    def commit(self) -> None:
        with self.suppress_post_commit_errors():
            self.db.commit()
