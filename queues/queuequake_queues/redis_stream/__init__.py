"""The `redis-stream` queue: its options, and the variants that they select."""

from typing import Literal

from queuequake.extend import Program, Queue

from queuequake_queues.shared.definition import (
    RELIABLE_REDIS_VARIANTS,
    QueueDefinition,
    Variants,
    select_variants,
)
from queuequake_queues.shared.options import PositiveOption, ReplicationOptions

VARIANTS: Variants = {
    **RELIABLE_REDIS_VARIANTS,
    ("trim", "off"): f"{__name__}.variants.trim:NoTrim",
    ("trim", "maxlen"): f"{__name__}.variants.trim:MaxLen",
    ("group_start", "$"): f"{__name__}.variants.group_at_end:GroupAtEnd",
}


class Options(ReplicationOptions, frozen=True, kw_only=True):
    batch: PositiveOption = 1
    trim: Literal["finished", "off", "maxlen"] = "finished"
    maxlen: PositiveOption = 10
    group_start: Literal["0", "$"] = "0"


def build_definition(options: Options, *parts: str) -> QueueDefinition:
    return QueueDefinition(
        options, (f"{__name__}.steps:RedisStream", *select_variants(options, VARIANTS), *parts)
    )


def program(options: Options, *parts: str) -> Program:
    return build_definition(options, *parts).build_program("redis")


QUEUE = Queue(
    about="A consumer group with XACK, XAUTOCLAIM and a dead-letter stream.", options=Options, program=program
)
