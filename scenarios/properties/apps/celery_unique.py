"""A Celery task of which only one is queued or running for each account."""

import os

from celery import Celery
from celery_singleton import Singleton
from effect import effect

LOCK_EXPIRY_SECONDS = int(os.environ.get("LOCK_EXPIRY_SECONDS", "0")) or None
app = Celery("celery_unique", broker=os.environ["REDIS_URL"])


@app.task(base=Singleton, unique_on=["account"], lock_expiry=LOCK_EXPIRY_SECONDS)
def synchronize_account(account, key):
    effect(key)


def send(key, unique=None):
    synchronize_account.delay(unique or key, key)
