"""A huey app with one task."""

import os

from effect import effect
from huey import RedisHuey

# Without `acks`, a task is lost with its worker. With it, the task becomes a dead letter once its lease has
# expired, after five minutes. `huey.storage.dlq_requeue()` runs dead letters again.
huey = RedisHuey("starter", url=os.environ["REDIS_URL"], acks=os.environ.get("SETTINGS") != "defaults")


@huey.task()
def handle(key):
    effect(key)


def send(key, delay=None):
    if delay:
        handle.schedule((key,), delay=delay)
    else:
        handle(key)
