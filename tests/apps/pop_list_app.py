"""A queue on Redis that removes a job as it fetches it, so a killed worker loses its job.

The variable VARIANT selects traffic that resembles holding a job.
"""

import json
import os
import sys
import time

from minimal_clients import RedisClient, post_effect

VARIANT = os.environ["VARIANT"].split()
IS_SECOND_WORKER = os.environ.get("QUEUEQUAKE_ACTOR") == "worker-2"
client = RedisClient(timeout=None)
execute_command = client.execute_command


def fetch_job():
    if "shared-head" in VARIANT:
        # Both workers read the head, and LREM decides which one takes it.
        key = execute_command("LINDEX", "ready", 0)
        time.sleep((0.4 if IS_SECOND_WORKER else 0.2) if key else 0.02)
        return key if key and execute_command("LREM", "ready", 1, key) else None
    if "housekeeping" in VARIANT and IS_SECOND_WORKER:
        execute_command("RPUSH", "housekeeping", "tick")
        while execute_command("BLPOP", "housekeeping", 0.1):
            pass
        return None
    if "scheduler" in VARIANT:
        key, due_at = execute_command("ZRANGE", "delayed", 0, 0, "WITHSCORES") or (None, "inf")
        if float(due_at) <= time.time() and execute_command("ZREM", "delayed", key):
            return key
    reply = execute_command("BLPOP", "ready", 0 if "blocks-forever" in VARIANT else 0.1)
    return reply and reply[1]


def run_worker():
    while True:
        if name := fetch_job():
            post_effect(name)


def run_relay():
    while True:
        execute_command("RPUSH", "ready", execute_command("BLPOP", "outbox", 0)[1])


def run_producer():
    for line in sys.stdin:
        key, _, options = line.strip().partition(" ")
        ref = execute_command("INCR", "row_id") if "row-ids" in VARIANT else ""
        if delay := json.loads(options or "{}").get("delay"):
            execute_command("ZADD", "delayed", time.time() + delay, key)
        else:
            execute_command("RPUSH", "outbox" if "outbox" in VARIANT else "ready", ref or key)
        time.sleep(float(os.environ.get("ANSWER_DELAY", "0")))
        print("ok", key, ref, flush=True)


def print_unfinished_jobs():
    time.sleep(float(os.environ.get("INSPECT_DELAY", "0")))
    for key in execute_command("ZRANGE", "delayed", 0, -1):
        print(key, "delayed")
    for names in client.read_lists(["outbox", "ready"]).values():
        for name in names:
            print(name, "ready")


ROLES = {"worker": run_worker, "relay": run_relay, "producer": run_producer, "inspect": print_unfinished_jobs}
ROLES[sys.argv[1]]()
