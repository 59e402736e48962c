"""The worker listens for jobs from start-up, and not again after a reconnect. It lives on, and sweeps."""

import time
from collections.abc import Sequence

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job


class Bug(Postgres):
    listening = True

    def close(self) -> None:
        super().close()
        self.listening = False

    def claim(self) -> Sequence[Job]:
        return super().claim() if self.listening else ()

    def wake(self) -> None:
        if self.listening:
            super().wake()
        else:
            time.sleep(self.options.poll)
