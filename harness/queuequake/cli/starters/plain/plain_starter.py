"""A queue on two Redis lists, which shows all that queuequake asks of an app in any language."""

import os
import sys

from effect import effect
from redis import Redis, RedisError

# Each process gets its own address, on which queuequake can cut its link to the store.
redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


def producer():
    """Read one key a line, enqueue a job for it, and answer."""
    for line in sys.stdin:
        key = line.split()[0]
        try:
            redis.lpush("ready", key)
            print("ok", key, flush=True)
        except RedisError:
            # Redis may have taken the job before the error. Say `fail` only if it certainly has not.
            print("unknown", key, flush=True)


def worker():
    """Run jobs for ever. If it crashes, queuequake starts it again, as a supervisor would."""
    # Take back what a dead worker left. Delete these two lines, and the job is reported as stranded.
    while redis.lmove("running", "ready", "LEFT", "RIGHT"):
        pass
    while True:
        if key := redis.blmove("ready", "running", 1, "RIGHT", "LEFT"):
            effect(key)  # POST $QUEUEQUAKE_SINK/effect/KEY, where the real side effect would be
            redis.lrem("running", 1, key)


def inspect():
    """Print `KEY STATE` for each unfinished job. A job that has not run, and is not listed, is lost."""
    # In one transaction, or a job that moves between the lists could be missed.
    ready, running = redis.pipeline().lrange("ready", 0, -1).lrange("running", 0, -1).execute()
    for key in ready:
        print(key, "ready")
    for key in running:
        print(key, "running")  # the other two states are `delayed` and `dead`


if __name__ == "__main__":
    {"producer": producer, "worker": worker, "inspect": inspect}[sys.argv[1]]()
