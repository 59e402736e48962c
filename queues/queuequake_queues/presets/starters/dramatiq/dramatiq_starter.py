"""A Dramatiq app with one actor."""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from effect import effect

dramatiq.set_broker(RedisBroker(url=os.environ["REDIS_URL"]))


@dramatiq.actor
def handle(key):
    effect(key)


def send(key, delay=None):
    handle.send_with_options(args=(key,), delay=delay and int(delay * 1000))
