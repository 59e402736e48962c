"""`wake: poll` and `wake: notify-only`"""

import time

from queuequake_queues.postgres.table import JobsTable
from queuequake_queues.shared.options import CommonOptions


class PollOnly(JobsTable[CommonOptions]):
    def wake(self) -> None:
        time.sleep(self.options.poll)


class NotifyOnly(JobsTable[CommonOptions]):
    """Relies on notifications: no fallback poll, and no claim after the listener reconnects."""

    started = False

    def wake(self) -> None:
        if not self.started:
            self.listener.run("listen")
            self.started = True
            return
        while True:
            try:
                if self.listener.current_connection is None:
                    self.listener.run("listen")
                if self.wait_for_notification(self.options.timeout):
                    return
            except self.errors:
                self.listener.close()
                time.sleep(self.options.poll)
