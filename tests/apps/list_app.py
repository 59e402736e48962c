"""A Redis list queue that implements the plain protocol. $QUIRKS enables behaviours and defects."""

import json
import os
import signal
import sys
import time
lazy import urllib.request

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

QUIRKS = os.environ.get("QUIRKS", "").split()
# Each poll stops the virtual clock, so short ones make `observe` slow.
POLL_INTERVAL = float(os.environ.get("POLL_INTERVAL", "2"))
store = redis.Redis.from_url(
    os.environ.get("OWN_URL") or os.environ["REDIS_URL"], decode_responses=True, retry=Retry(NoBackoff(), 0)
)


def effect(name):
    query = "?as=same" if "one-idempotency-key" in QUIRKS else ""
    urllib.request.urlopen(f"{os.environ['QUEUEQUAKE_SINK']}/effect/{name}{query}", data=b"")


def send(key, rollback=False):
    name = store.incr("rows") if "row-ids" in QUIRKS else key
    if not rollback or "ignores-rollback" in QUIRKS:
        store.lpush("ready", name)
    if "slow-answer" in QUIRKS:
        time.sleep(0.05)
    return name if "row-ids" in QUIRKS else None


def run_producer():
    for line in sys.stdin:
        key, _, extras = line.strip().partition(" ")
        print("a line of log that names", key)
        ref = send(key, **json.loads(extras or "{}"))
        if not ("skips-an-answer" in QUIRKS and key.endswith("003")):
            print("ok", key, ref or "", flush=True)


def run_worker():
    if "forks" in QUIRKS:
        while os.fork():
            os.wait()
    if "timerfd" in QUIRKS:
        os.timerfd_settime(os.timerfd_create(time.CLOCK_MONOTONIC), initial=86_400)
    if "ignores-term" in QUIRKS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while "requeues" in QUIRKS and store.lmove("running", "ready"):
        pass
    while True:
        if name := store.blmove("ready", "running", POLL_INTERVAL, "RIGHT", "LEFT"):
            if "acks-early" in QUIRKS:
                store.lrem("running", 1, name)
                time.sleep(1.5 * name.endswith("005"))
            effect(name)
            if "own-effects" in QUIRKS:
                store.hincrby("effects", name)
            store.lrem("running", 1, name)
            if "hangs" in QUIRKS and name.endswith("005"):
                signal.pause()
            if "exits" in QUIRKS and name.endswith("003"):
                sys.exit(1)
            while "floods" in QUIRKS and name.endswith("001"):
                effect(os.urandom(4).hex())


def print_unfinished():
    with store.pipeline() as pipeline:
        ready, running = pipeline.lrange("ready", 0, -1).lrange("running", 0, -1).execute()
    for name in ready:
        print(name, "ready")
    for name in running:
        if "unreadable" in QUIRKS and "-c" not in name:
            print("? unreadable")
        elif "omits-running" not in QUIRKS:
            print(name, "running")
    if "inspect-breaks" in QUIRKS and any("-c" not in name for name in running):
        sys.exit("the inspector broke")


def print_committed():
    print("a-fixture", *range(1, int(store.get("rows")) + 1), sep="\n")


def print_effects():
    for name, count in store.hgetall("effects").items():
        print(name, count)


if __name__ == "__main__":
    commands = {
        "producer": run_producer,
        "worker": run_worker,
        "inspect": print_unfinished,
        "committed": print_committed,
        "effects": print_effects,
    }
    commands[sys.argv[1]]()
