"""The `outbox` queue: its options, and the variants that they select."""

from typing import Literal

from queuequake.extend import Program, Queue

from queuequake_queues import redis_stream
from queuequake_queues.postgres import COMMIT_POINTS
from queuequake_queues.shared.definition import QueueDefinition, Variants, select_variants

PUBLISH_POINTS = (*COMMIT_POINTS, "before-publish", "after-publish")
VARIANTS: Variants = {
    **redis_stream.VARIANTS,
    ("reconciler", False): f"{__name__}.variants.no_reconciler",
    ("follows_cursor", True): f"{__name__}.variants.cursor:Cursor",
    ("relay", "transaction-cursor"): f"{__name__}.variants.transaction_cursor",
}


class Options(redis_stream.Options, frozen=True, kw_only=True):
    reconciler: bool = True
    relay: Literal["state", "cursor", "transaction-cursor"] = "state"

    @property
    def follows_cursor(self) -> bool:
        return self.relay != "state"


def program(options: Options, *parts: str) -> Program:
    definition = QueueDefinition(
        options, (f"{__name__}.steps:Outbox", *select_variants(options, VARIANTS), *parts)
    )
    return definition.build_program("postgres", "redis", points=PUBLISH_POINTS, relay=True, committed=True)


QUEUE = Queue(
    about="An outbox in PostgreSQL, a relay to a Redis stream, and a reconciler.",
    options=Options,
    program=program,
)
