"""`handler: local-key` and `handler: local-key-first`: a key in our database guards an external call."""

from queuequake import EffectFailed

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.steps import Job


class LocalKeyFirst(Postgres):
    """The key commits before the call, so a crash between the two skips the call permanently."""

    def perform(self, job: Job) -> None:
        if self.db.run("remember", key=job.key):
            try:
                super().perform(job)
            except EffectFailed:
                self.db.run("forget", key=job.key)
                raise


class LocalKey(LocalKeyFirst):
    """The key commits after the call, so a crash between the two repeats the call."""

    def perform(self, job: Job) -> None:
        self.db.begin()
        try:
            super().perform(job)
        except EffectFailed:
            self.db.rollback()
            raise
        self.db.commit()
