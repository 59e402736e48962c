"""A queue on Redis whose workers renew a lease of LEASE seconds, and reap the jobs of expired leases.

The variable DEFECTS selects its defects. A request that times out ends its process, which `restarts` counts.
"""

import os
import sys
import threading
import time

from minimal_clients import RedisClient, post_effect

LEASE = float(os.environ["LEASE"])
POLL_INTERVAL = float(os.environ.get("POLL_INTERVAL", LEASE / 7))
DEFECTS = os.environ.get("DEFECTS", "").split()
CLAIM_SCRIPT = """
local key = redis.call('LPOP', 'ready') or redis.call('ZRANGEBYSCORE', 'leases', '-inf', ARGV[1])[1]
if key then redis.call('ZADD', 'leases', ARGV[1] + ARGV[2], key) end
return key"""
LIST_SCRIPT = "return {redis.call('LRANGE', 'ready', 0, -1), redis.call('ZRANGE', 'leases', 0, -1)}"


def claim_job(client):
    if "claim-race" not in DEFECTS:
        return client.execute_command("EVAL", CLAIM_SCRIPT, 0, time.time(), LEASE)
    # Every worker polls at the same times, as from cron.
    time.sleep(LEASE - time.time() % LEASE)
    if key := client.execute_command("LINDEX", "ready", 0):
        client.execute_command("ZADD", "leases", time.time() + LEASE, key)
        client.execute_command("LREM", "ready", 1, key)
    return key


def renew_lease(client, key, is_done):
    while not is_done.wait(LEASE / 3):
        client.execute_command("ZADD", "leases", "XX", time.time() + LEASE, key)


def run_worker(client):
    threading.excepthook = lambda _: os._exit(1)
    client.execute_command("PING")
    if "timerfd" in DEFECTS:
        os.timerfd_settime(os.timerfd_create(time.CLOCK_MONOTONIC), initial=86_400)
    while True:
        if key := claim_job(client):
            is_done = threading.Event()
            heartbeat = threading.Thread(target=renew_lease, args=(client, key, is_done))
            heartbeat.start()
            post_effect(key)
            is_done.set()
            heartbeat.join()
            client.execute_command("ZREM", "leases", key)
        elif "busy-loop" in DEFECTS:
            deadline = time.monotonic() + 0.1
            while time.monotonic() < deadline:
                pass
        else:
            client.execute_command("BLPOP", "wakeups", f"{POLL_INTERVAL:f}", blocking_seconds=POLL_INTERVAL)


def run_producer(client):
    for key in map(str.strip, sys.stdin):
        client.execute_command("RPUSH", "ready", key)
        client.execute_command("RPUSH", "wakeups", 1)
        print("ok", key, flush=True)


def print_unfinished_jobs(client):
    ready, running = client.execute_command("EVAL", LIST_SCRIPT, 0)
    print(*(f"{key} ready" for key in ready), *(f"{key} running" for key in running), sep="\n")


{"worker": run_worker, "producer": run_producer, "inspect": print_unfinished_jobs}[sys.argv[1]](RedisClient())
