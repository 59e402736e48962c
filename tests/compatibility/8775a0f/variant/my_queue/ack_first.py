# my_queue/ack_first.py
from queuequake_queues.postgres.steps import Postgres


class AckFirst(Postgres):
    def perform(self, job):
        self.ack(job)
        super().perform(job)
