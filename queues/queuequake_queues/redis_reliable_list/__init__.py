"""The `redis-reliable-list` queue."""

from queuequake.extend import Program, Queue

from queuequake_queues.shared.definition import RELIABLE_REDIS_VARIANTS, QueueDefinition, select_variants
from queuequake_queues.shared.options import ReplicationOptions


class Options(ReplicationOptions, frozen=True, kw_only=True):
    pass


def program(options: Options, *parts: str) -> Program:
    definition = QueueDefinition(
        options,
        (f"{__name__}.steps:ReliableList", *select_variants(options, RELIABLE_REDIS_VARIANTS), *parts),
    )
    return definition.build_program("redis")


QUEUE = Queue(about="BLMOVE to a list per worker, and a reaper.", options=Options, program=program)
