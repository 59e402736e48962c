"""`archive: atomic` and `archive: delete-first`: a relay moves finished rows to another table."""

import queuequake

from queuequake_queues.postgres.steps import Postgres
from queuequake_queues.shared.database import Row


class DeleteFirst(Postgres):
    """The delete commits before the copy, so a crash between the two loses the batch."""

    def relay(self) -> bool:
        rows = self.db.run("take_finished", batch=self.options.archive_batch)
        for _, key in rows:
            if key:
                queuequake.point("mid-archive", key)
        if rows:
            self.db.run("archive", ids=[job_id for job_id, _ in rows], keys=[key for _, key in rows])
        return bool(rows)

    def effects(self) -> list[Row]:
        """A job counts once for each record of it, which exposes lost and duplicated records."""
        return self.db.run("finished")


class Archive(DeleteFirst):
    """Each batch moves in one transaction."""

    def relay(self) -> bool:
        self.db.begin()
        moved = super().relay()
        self.db.commit()
        return moved
