"""A reliable-list queue on Redis with a startup lease. The variable DEFECTS selects its defects."""

import json
import os
import sys
import threading
import time

from minimal_clients import RedisClient, post_effect

DEFECTS = os.environ.get("DEFECTS", "").split()
LEASE = float(os.environ.get("LEASE", "1"))
POLL_INTERVAL = float(os.environ.get("POLL_INTERVAL", "0.1"))
client = RedisClient(timeout=None)
execute_command = client.execute_command


def encode_key(key):
    return key.encode().hex() if "opaque-payload" in DEFECTS else key


def decode_key(payload):
    return bytes.fromhex(payload).decode() if "opaque-payload" in DEFECTS else payload


def requeue_job(source):
    return RedisClient().execute_command("LMOVE", source, "ready", "LEFT", "RIGHT")


def run_worker():
    start_count = execute_command("INCR", "start_count")
    time.sleep(float(os.environ.get("BOOT_TIME", "0")))
    requeue_at = time.monotonic() + LEASE if start_count > 1 else float("inf")
    if "unlisted-retry" in DEFECTS and execute_command("LMOVE", "running", "retry", "LEFT", "RIGHT"):
        threading.Timer(600, requeue_job, ["retry"]).start()
    while True:
        if time.monotonic() > requeue_at:
            requeue_at = float("inf")
            while requeue_job("running"):
                pass
        if not (payload := execute_command("BLMOVE", "ready", "running", "LEFT", "RIGHT", POLL_INTERVAL)):
            continue
        key = decode_key(payload)
        is_first_job = key.endswith("001")
        if "slow-start" in DEFECTS and is_first_job and start_count == 1:
            time.sleep(30)
        if "slow-retry" in DEFECTS and is_first_job and execute_command("INCR", "attempts") == 2:
            time.sleep(30)
        if "dead-letters-after-restart" in DEFECTS and start_count > 1:
            execute_command("RPUSH", "dead", payload)
        elif "replays-dead-letters" in DEFECTS and is_first_job and execute_command("SADD", "failed", key):
            execute_command("RPUSH", "dead", payload)
            threading.Timer(900, requeue_job, ["dead"]).start()
        elif "job-timeout" in DEFECTS:
            (call := threading.Thread(target=post_effect, args=[key])).start()
            call.join(1)
            if call.is_alive():
                execute_command("RPUSH", "dead", payload)
        elif not post_effect(key):
            execute_command("RPUSH", "ready", payload)
        if "late-duplicate" in DEFECTS and key.endswith("003"):
            threading.Timer(3, post_effect, [key]).start()
        execute_command("LREM", "running", 1, payload)


def run_producer():
    for line in sys.stdin:
        key, _, options = line.strip().partition(" ")
        if json.loads(options or "{}").get("rollback"):
            execute_command("RPUSH", "delayed", encode_key(key))
            print("fail", key, flush=True)
        elif "rejects-after-restart" in DEFECTS and int(execute_command("GET", "start_count") or 0) > 1:
            print("fail", key, flush=True)
        else:
            execute_command("RPUSH", "ready", encode_key(key))
            print("ok", key, flush=True)


def print_unfinished_jobs():
    time.sleep(float(os.environ.get("INSPECT_DELAY", "0")))
    states = ["ready", "delayed", "dead", *([] if "omits-running" in DEFECTS else ["running"])]
    for state, payloads in client.read_lists(states).items():
        for payload in payloads:
            print(decode_key(payload), state)


{"worker": run_worker, "producer": run_producer, "inspect": print_unfinished_jobs}[sys.argv[1]]()
