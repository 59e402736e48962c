"""The Celery app, whose worker collects garbage as each task arrives and at no other time."""

import gc

from celery.signals import task_received
from celery_incident import app

__all__ = ["app"]

gc.disable()


@task_received.connect
def collect(**_):
    gc.collect()
