"""The `advisory-lock` queue: its options, and the variants that they select."""

from typing import Literal

from queuequake.extend import Program, Queue

from queuequake_queues.postgres import COMMIT_POINTS, WAKE_VARIANTS
from queuequake_queues.shared import options as shared
from queuequake_queues.shared.definition import QueueDefinition, select_variants


class Options(shared.CommonOptions, frozen=True, kw_only=True):
    wake: Literal["notify", "poll", "notify-only"] = "notify"
    rescues: shared.CountOption = 50

    @property
    def max_recovery_delay(self) -> float:
        # The server frees a dead worker's lock once it has noticed the closed connection.
        return self.poll + 0.25


def program(options: Options, *parts: str) -> Program:
    definition = QueueDefinition(
        options, (f"{__name__}.steps:AdvisoryLock", *select_variants(options, WAKE_VARIANTS), *parts)
    )
    return definition.build_program("postgres", points=COMMIT_POINTS, committed=True)


QUEUE = Queue(
    about="A table whose jobs are held by session advisory locks, with no lease.",
    options=Options,
    program=program,
)
