"""A rescued job goes to the end of the queue, and stops blocking its group."""

from queuequake_queues.postgres.variants.ordered import Ordered


class Bug(Ordered):
    pass
