"""`history: N`"""

from queuequake_queues.postgres.steps import Postgres


class History(Postgres):
    """The table starts with finished rows, as after months in use."""

    def setup(self) -> None:
        super().setup()
        # One large insert may take longer than any request of the running queue should.
        self.db.connection.reply_timeout = 60
        self.db.run("add_history", rows=self.options.history)
        self.db.run("analyze")
