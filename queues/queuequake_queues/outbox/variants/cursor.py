"""`relay: cursor`"""

from queuequake_queues.outbox.steps import Outbox


class Cursor(Outbox):
    """Follows `id > last`. Ids are allocated before the commit, so a row can appear behind the cursor."""

    def mark_published(self, row_id: int) -> None:
        super().mark_published(row_id)
        self.db.run("advance", id=row_id)
