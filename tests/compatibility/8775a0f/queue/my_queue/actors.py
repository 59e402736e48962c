"""The actors that the documented `Queue` names: a Redis list, which loses the job of a killed worker."""

import os
import sys

import queuequake
import redis


def connect():
    return redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


def work(options):
    client = connect()
    while True:
        if popped := client.brpop("jobs", options.lease / 4):
            queuequake.effect(popped[1])


def produce():
    client = connect()
    for key in map(str.strip, sys.stdin):
        client.lpush("jobs", key)
        print("ok", key, flush=True)


def inspect():
    with connect() as client:
        for key in client.lrange("jobs", 0, -1):
            print(key, "ready")
