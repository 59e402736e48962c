"""A variant that overrides each documented step, and uses `self.db` and a part without a class."""

import os
from pathlib import Path

from queuequake.extend import Queue
from queuequake_queues import postgres
from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Rejected, Steps

STEP_NAMES = ("enqueue", "sweep", "claim", "work", "perform", "ack", "retry", "bury", "heartbeat", "wake")


def record_calls(step_name):
    """Return an override that creates the file `step_name` in $CALLS_DIRECTORY, and calls the base step."""

    def override(self, *arguments):
        Path(os.environ["CALLS_DIRECTORY"], step_name).touch()
        return getattr(Postgres, step_name)(self, *arguments)

    return override


class AllSteps(Postgres):
    def unfinished(self):
        assert self.db.run("select_argument", value=1) == [(1,)]
        return record_calls("unfinished")(self)


for name in STEP_NAMES:
    setattr(AllSteps, name, record_calls(name))

assert issubclass(AllSteps, Steps) and issubclass(Rejected, Exception)

QUEUE = Queue(
    about="The postgres queue, recording the steps that are called.",
    options=postgres.Options,
    program=lambda options: postgres.program(options, f"{__name__}:AllSteps", "my_queue.delete_on_ack"),
)
