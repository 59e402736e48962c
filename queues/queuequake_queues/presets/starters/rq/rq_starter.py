"""An RQ app with one job. Run as a script, it is the worker."""

import os
from datetime import timedelta

from effect import effect
from redis import Redis
from rq import Queue, Retry, Worker

DEFAULTS = os.environ.get("SETTINGS") == "defaults"
queue = Queue(connection=Redis.from_url(os.environ["REDIS_URL"]))


def handle(key):
    effect(key)


def send(key, delay=None):
    # Without a Retry, the job of a dead worker goes to the failed registry.
    retry = None if DEFAULTS else Retry(max=3)
    if delay:
        queue.enqueue_in(timedelta(seconds=delay), handle, key, retry=retry)
    else:
        queue.enqueue(handle, key, retry=retry)


if __name__ == "__main__":
    Worker([queue]).work(with_scheduler=True)
