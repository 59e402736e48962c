"""The experiment's steps for Chaos Toolkit, with minimal overhead: no sleeps, no sink, no inspection.

The effects go into the same Redis. With FORK set, the worker is forked instead of spawned.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile

import redis

JOB_COUNT, KILL_AT_JOB, LEASE_MS = 200, 100, 250
state = {}


def run_worker(port, stop_at):
    store = redis.Redis(port=port)
    while True:
        new_entries = store.xreadgroup("workers", "worker", {"jobs": ">"}, count=1, block=50)
        for entry, job in (
            new_entries[0][1] if new_entries else store.xautoclaim("jobs", "workers", "worker", LEASE_MS)[1]
        ):
            store.sadd("effects", job[b"key"])
            if int(job[b"key"]) == stop_at:
                os.kill(os.getpid(), signal.SIGSTOP)
            store.xack("jobs", "workers", entry)
            if int(job[b"key"]) == KILL_AT_JOB:
                store.lpush("redelivered", 1)


def start_worker(stop_at):
    if not os.environ.get("FORK"):
        return os.spawnl(
            os.P_NOWAIT, sys.executable, sys.executable, __file__, str(state["port"]), str(stop_at)
        )
    return os.fork() or run_worker(state["port"], stop_at)


def start_services():
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        state["port"] = probe_socket.getsockname()[1]
    state["directory"] = tempfile.TemporaryDirectory()
    command = [os.environ["REDIS_SERVER"], "--port", str(state["port"]), "--bind", "127.0.0.1"]
    state["server"] = subprocess.Popen(command, cwd=state["directory"].name, stdout=subprocess.PIPE)
    next(line for line in state["server"].stdout if b"Ready to accept" in line)
    state["store"] = redis.Redis(port=state["port"])
    state["store"].xgroup_create("jobs", "workers", mkstream=True)
    state["worker"] = start_worker(KILL_AT_JOB)


def enqueue_jobs():
    for key in range(1, JOB_COUNT + 1):
        state["store"].xadd("jobs", {"key": key})


def kill_and_restart():
    os.waitpid(state["worker"], os.WUNTRACED)
    os.kill(state["worker"], signal.SIGKILL)
    state["worker"] = start_worker(0)


def count_lost_jobs():
    if not state["store"].brpop("redelivered", 4):
        raise TimeoutError("the killed worker's job was not redelivered within 4s")
    return JOB_COUNT - state["store"].scard("effects")


def stop_services():
    os.kill(state["worker"], signal.SIGKILL)
    state["server"].kill()
    state["server"].wait()
    state["directory"].cleanup()


if __name__ == "__main__":
    run_worker(int(sys.argv[1]), int(sys.argv[2]))
