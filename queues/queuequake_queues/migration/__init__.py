"""The `migration` queue: its options, and the variants that they select."""

from queuequake.extend import Duration, Program, Queue

from queuequake_queues.shared import options as shared
from queuequake_queues.shared.definition import QueueDefinition, Variants, select_variants

VARIANTS: Variants = {("drain", False): f"{__name__}.no_drain:NoDrain"}


class Options(shared.CommonOptions, frozen=True, kw_only=True):
    lease: Duration = 0.25
    drain: bool = True

    @property
    def heartbeat_interval(self) -> float:
        return self.lease / 3

    @property
    def max_recovery_delay(self) -> float:
        return self.lease + 2 * self.poll


def program(options: Options, *parts: str) -> Program:
    definition = QueueDefinition(
        options, (f"{__name__}.steps:Migration", *select_variants(options, VARIANTS), *parts)
    )
    return definition.build_program("postgres", "redis", actions=("cut-over",))


QUEUE = Queue(
    about="A live move from `redis-stream` to `postgres`, made by the action `cut-over`.",
    options=Options,
    program=program,
)
