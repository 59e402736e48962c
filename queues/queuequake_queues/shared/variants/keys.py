"""`idempotency_key: worker` and `idempotency_key: id`"""

import uuid

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.steps import Job, Steps


class KeyFromWorker(Steps[CommonOptions]):
    """Generates a new key for each delivery, so duplicates are never detected."""

    def get_idempotency_key(self, job: Job) -> str:
        return uuid.uuid4().hex


class KeyFromId(Steps[CommonOptions]):
    """The store's id is the key, though a store may issue an id twice, or assign two ids to one job."""

    def get_idempotency_key(self, job: Job) -> str:
        return f"id-{job.id}"
