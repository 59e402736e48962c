"""The sweep skips a job that it has rescued before. It takes two faults to show."""

from queuequake_queues.postgres.steps import Postgres


class Bug(Postgres):
    """The bug is in the query beside this module."""
