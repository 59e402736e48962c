"""An order is charged, and then gets a receipt. Each stage is a Redis list with a 2-minute lease.

The arguments name what a process does: `web`, `beat`, or the stages that it consumes. The variable DEFECTS
selects defects. It speaks the protocols itself, since a sweep starts it hundreds of times.
"""

import os
import socket
import sys
import threading
import time

DEFECTS = os.environ.get("DEFECTS", "").split()
LEASE, POLL_TIMEOUT, BEAT_INTERVAL = 120, 60, 40
NEXT_STAGES = {"charge": "receipt"}
PERIODIC_JOB = "statistics"


class RedisClient:
    def __init__(self):
        self._file = None

    def run_commands(self, *commands):
        """Return the last reply. After a connection error, send the commands again."""
        while True:
            try:
                self._file = self._file or open_connection(os.environ["REDIS_URL"])
                self._file.write(b"".join(map(encode_command, commands)))
                self._file.flush()
                return [self._read_reply() for _ in commands][-1]
            except OSError:
                self._file = None
                time.sleep(1)

    def _read_reply(self):
        if not (line := self._file.readline().decode().strip()):
            raise ConnectionError
        if line[0] == "*":
            return [self._read_reply() for _ in range(int(line[1:]))]
        if line[0] == "$":
            return None if line == "$-1" else self._file.readline().decode().strip()
        return line[1:]


def encode_command(command):
    words = command.split()
    return (f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)).encode()


def open_connection(url):
    port = int(url.rpartition(":")[2].partition("/")[0])
    return socket.create_connection(("127.0.0.1", port)).makefile("rwb")


def apply_effect(stage, key):
    """Raise OSError unless the effect was applied."""
    if stage == "ledger":
        import psycopg

        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
            connection.execute("INSERT INTO ledger VALUES (%s)", [key])
        return
    url = os.environ["QUEUEQUAKE_SINK"]
    path = "/".join(["", *url.split("/")[3:], "effect", key])
    query = f"effect={stage}" + ("" if "no-idempotency-key" in DEFECTS else f"&as={key}")
    with open_connection(url) as file:
        file.write(f"POST {path}?{query} HTTP/1.1\r\nContent-Length: 0\r\n\r\n".encode())
        file.flush()
        if b" 200" not in file.readline():
            raise ConnectionError


def fetch_job(client, stage):
    if "pop-window" not in DEFECTS:
        return client.run_commands(f"BLMOVE {stage} {stage}:running RIGHT LEFT {POLL_TIMEOUT}")
    if reply := client.run_commands(f"BRPOP {stage} {POLL_TIMEOUT}"):
        client.run_commands(f"LPUSH {stage}:running {reply[1]}")
        return reply[1]
    return None


def run_reaper(stage):
    client, first_seen = RedisClient(), {}
    while True:
        time.sleep(LEASE / 12)
        running = client.run_commands(f"LRANGE {stage}:running 0 -1")
        first_seen = {key: first_seen.get(key, time.monotonic()) for key in running}
        for key in [key for key in first_seen if time.monotonic() - first_seen[key] >= LEASE]:
            client.run_commands("MULTI", f"LPUSH {stage} {key}", f"LREM {stage}:running 0 {key}", "EXEC")


def run_worker(stage):
    threading.Thread(target=run_reaper, args=[stage], daemon=True).start()
    client = RedisClient()
    while True:
        if not (key := fetch_job(client, stage)):
            continue
        commands = [f"LREM {stage}:running 0 {key}"]
        try:
            if key != PERIODIC_JOB:
                apply_effect(stage, key)
        except OSError:
            if "no-retry" not in DEFECTS:
                commands.append(f"LPUSH {stage} {key}")
        else:
            if stage in NEXT_STAGES:
                commands.append(f"LPUSH {NEXT_STAGES[stage]} {key}")
        client.run_commands("MULTI", *commands, "EXEC")


def run_web():
    client = RedisClient()
    with socket.create_server(("127.0.0.1", int(os.environ["PORT"]))) as server:
        while True:
            with server.accept()[0] as connection:
                _, stage, key = connection.recv(65536).decode().split()[1].split("/")
                client.run_commands(f"LPUSH {stage} {key}")
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def run_beat():
    client = RedisClient()
    while True:
        time.sleep(BEAT_INTERVAL)
        client.run_commands(f"LPUSH receipt {PERIODIC_JOB}")


for name in sys.argv[1:]:
    function = {"web": run_web, "beat": run_beat}.get(name)
    threading.Thread(target=function or run_worker, args=[] if function else [name]).start()
