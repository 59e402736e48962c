"""The `redis-list` queue."""

from queuequake.extend import Program, Queue

from queuequake_queues.shared.definition import QueueDefinition, select_variants
from queuequake_queues.shared.options import CommonOptions

__all__ = ["QUEUE", "CommonOptions", "program"]


def program(options: CommonOptions, *parts: str) -> Program:
    return QueueDefinition(
        options, (f"{__name__}.steps:RedisList", *select_variants(options), *parts)
    ).build_program("redis")


QUEUE = Queue(about="LPUSH and BRPOP: a job dies with its worker.", options=CommonOptions, program=program)
