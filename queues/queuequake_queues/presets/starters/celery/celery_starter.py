"""A Celery app with one task."""

import os

from celery import Celery
from effect import effect

app = Celery("starter", broker=os.environ["REDIS_URL"])

if os.environ.get("SETTINGS") != "defaults":
    # Without these two, a task dies with its worker, or with the pool process that runs it.
    app.conf.task_acks_late = True
    app.conf.task_reject_on_worker_lost = True
    # A task is also lost if its worker dies while fetching it, so fetch only when a process is free.
    app.conf.worker_prefetch_multiplier = 1


@app.task
def handle(key):
    effect(key)


def send(key, delay=None):
    handle.apply_async([key], countdown=delay)
