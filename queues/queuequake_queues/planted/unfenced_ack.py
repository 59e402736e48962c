"""The effect commits with the ack, which does not ask whether the worker still holds the lease."""

from queuequake_queues.postgres.steps import Postgres


class Bug(Postgres):
    """The bug is in the query beside this module."""
