"""The `planted` queue: reference queues with one subtle bug each, to measure `sweep` and `hunt`.

Each is correct unless a fault occurs at a specific step.
"""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from queuequake.extend import Program, Queue, unknown

from queuequake_queues import outbox, postgres, redis_reliable_list, redis_stream

_LIST_PROGRAM = partial(redis_reliable_list.program, redis_reliable_list.Options())
_STREAM_PROGRAM = partial(redis_stream.program, redis_stream.Options())
# For bugs that ack early: fencing would reject the retry of a job that is no longer pending.
_UNFENCED_OPTIONS = redis_stream.Options(fencing=False)
_POSTGRES_PROGRAM = partial(postgres.program, postgres.Options())

# Maps each bug, implemented in the module of the same name, to its base queue.
BUGS: dict[str, Callable[[str], Program]] = {
    "ack-first": partial(redis_stream.program, _UNFENCED_OPTIONS),
    "ack-whole-batch": partial(redis_stream.program, replace(_UNFENCED_OPTIONS, batch=5)),
    "claim-then-lease": _POSTGRES_PROGRAM,
    "deaf-after-reconnect": _POSTGRES_PROGRAM,
    # A reconciler would mask the bug.
    "mark-first": partial(outbox.program, outbox.Options(reconciler=False)),
    "ok-before-commit": _POSTGRES_PROGRAM,
    "ok-on-error": _STREAM_PROGRAM,
    "pop-then-push": _LIST_PROGRAM,
    "reaper-deletes-first": _LIST_PROGRAM,
    "release-deletes-first": _LIST_PROGRAM,
    "rescue-acks": partial(redis_stream.program, _UNFENCED_OPTIONS),
    "rescue-once": _POSTGRES_PROGRAM,
    "retry-acks-first": _POSTGRES_PROGRAM,
    "seen-first": _LIST_PROGRAM,
    "unfenced-ack": partial(postgres.program, postgres.Options(handler="with-ack")),
}
# These break a property other than loss, so they need a load that tests it: see scenarios/properties.
PROPERTY_BUGS: dict[str, Callable[[str], Program]] = {
    "advance-first": partial(postgres.program, postgres.Options(every=1.0)),
    "heartbeat-stops": partial(postgres.program, postgres.Options(lease=2.0)),
    "rescue-resets-delays": _POSTGRES_PROGRAM,
    "rescue-unblocks": partial(postgres.program, postgres.Options(ordered=True)),
    "unlock-after-ack": partial(postgres.program, postgres.Options(unique=True)),
}
_ALL_BUGS = BUGS | PROPERTY_BUGS


class Options(Struct, frozen=True, kw_only=True):
    bug: str

    def __post_init__(self) -> None:
        if self.bug not in _ALL_BUGS:
            raise ValueError(unknown("bug", self.bug, _ALL_BUGS))


def program(options: Options) -> Program:
    return _ALL_BUGS[options.bug](f"{__name__}.{options.bug.replace('-', '_')}:Bug")


QUEUE = Queue(about="A reference queue with a subtle bug planted in it.", options=Options, program=program)
