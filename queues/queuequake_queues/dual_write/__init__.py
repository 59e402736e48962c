"""The `dual-write` queue: its options, and the variants that they select."""

from typing import Literal

from queuequake.extend import Program, Queue

from queuequake_queues import redis_stream
from queuequake_queues.outbox import PUBLISH_POINTS
from queuequake_queues.shared.definition import QueueDefinition, Variants, select_variants

VARIANTS: Variants = {
    **redis_stream.VARIANTS,
    ("publish", "before-commit"): f"{__name__}.before_commit:BeforeCommit",
    ("read_order", True): f"{__name__}.read_order:ReadOrder",
}


class Options(redis_stream.Options, frozen=True, kw_only=True):
    publish: Literal["after-commit", "before-commit"] = "after-commit"
    read_order: bool = False


def program(options: Options, *parts: str) -> Program:
    definition = QueueDefinition(
        options, (f"{__name__}.steps:DualWrite", *select_variants(options, VARIANTS), *parts)
    )
    return definition.build_program("postgres", "redis", points=PUBLISH_POINTS, committed=True)


QUEUE = Queue(
    about="An order in PostgreSQL and a publish to Redis, with nothing to tie the two together.",
    options=Options,
    program=program,
)
