"""What an inspection costs the store and the harness: `python benchmarks/inspection.py [READER...]`.

A reader is a preset, `find_keys` or `stream_length`. For each reader and data set, this prints the longest
Redis command (from SLOWLOG), the duration, and the peak RSS of a new process that runs the reader.
The exit status is 1 if a command blocks Redis for over 100 ms, the RSS exceeds 300 MB, or a job is missed.
"""

import asyncio
import base64
import json
import os
import pickle
import pkgutil
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import psycopg
import redis
from queuequake.platform.processes import adopt_orphans
from queuequake.stores.postgres import data as postgres_data
from queuequake.stores.redis import data as redis_data
from queuequake.stores.redis.node import RedisConnection

MAX_BLOCKING_MS, MAX_RSS_MB = 100, 300
UNRELATED_KEY_COUNT = COLLECTION_SIZE = 300_000
LARGE_JOB_COUNT, LARGE_JOB_BYTES, SMALL_JOB_COUNT = 1_000, 1_000_000, 20_000
SEARCHED_NAMES = [*map(str, range(7, 27)), *(str(uuid.UUID(int=index << 120)) for index in range(20))]
KEY_PREFIX = "a1b2c3d4-"

type CommandList = list[tuple[Any, ...]]


def build_celery_message(key: str, padding: str) -> str:
    body = base64.b64encode(json.dumps([[key, padding], {}, {}]).encode()).decode()
    return json.dumps({"body": body, "headers": {"task": "t", "id": key}, "properties": {}})


# The commands that enqueue one job. The tests check these formats against the libraries.
ENQUEUE: dict[str, Callable[[str, str], CommandList]] = {
    "bullmq": lambda key, padding: [
        ("HSET", f"bull:q:{key}", "name", "t", "data", json.dumps([key, padding])),
        ("LPUSH", "bull:q:wait", key),
    ],
    "celery": lambda key, padding: [("LPUSH", "celery", build_celery_message(key, padding))],
    "dramatiq": lambda key, padding: [
        ("HSET", "dramatiq:q.msgs", key, json.dumps({"message_id": key, "args": [key, padding]})),
        ("RPUSH", "dramatiq:q", key),
    ],
    "huey": lambda key, padding: [
        ("LPUSH", "huey.redis.q", pickle.dumps((key, "t", None, 0, 0, None, (key, padding), {})))
    ],
    "rq": lambda key, padding: [
        ("HSET", f"rq:job:{key}", "status", "queued", "data", pickle.dumps(("t", None, (key, padding), {}))),
        ("RPUSH", "rq:queue:q", key),
    ],
    "sidekiq": lambda key, padding: [
        ("LPUSH", "queue:q", json.dumps({"class": "T", "args": [key, padding]}))
    ],
}
FILL_KEYS = (
    "for i = ARGV[1], ARGV[1] + 999 do redis.call('HSET', 'session:' .. i, 'user', i, 'cart', '{}') end"
)
FILL_COLLECTIONS = """
for i = ARGV[1], ARGV[1] + 999 do
  redis.call('RPUSH', 'log', 'line' .. i) redis.call('HSET', 'cache', i, i) redis.call('ZADD', 'scores', i, i)
end
"""
# All PostgreSQL presets read through the same function, so one of them is measured.
FILL_POSTGRES = f"""
CREATE TABLE river_job AS
SELECT id, 'available' AS state, now() AS scheduled_at, 't' AS kind,
       jsonb_build_array('{KEY_PREFIX}' || id, repeat('x', {LARGE_JOB_BYTES})) AS args
FROM generate_series(1, {LARGE_JOB_COUNT}) AS id
"""


class RedisNodeStub:
    """The part of a `RedisNode` that the harness's readers use."""

    def __init__(self) -> None:
        self.run_command = RedisConnection("redis", int(os.environ["REDIS_PORT_NUMBER"])).execute_command


async def run_reader(reader: str) -> int:
    """Run `reader` in this process, and return the number of jobs that it lists."""
    if reader == "stream_length":
        await redis_data.measure_stream_length(RedisNodeStub(), [0])
    elif reader == "find_keys" and os.environ["QUEUEQUAKE_STORES"] == "redis":
        await redis_data.find_keys(RedisNodeStub(), [0], SEARCHED_NAMES)
    elif reader == "find_keys":
        async with await psycopg.AsyncConnection.connect(os.environ["DATABASE_URL"]) as connection:
            await postgres_data.find_keys(connection, SEARCHED_NAMES)
    else:
        preset = metadata.entry_points(group="queuequake.presets")[reader].load()
        entries = pkgutil.resolve_name(preset.entries)()
        return len({value for entry in entries for value in entry.values if value.startswith(KEY_PREFIX)})
    return 0


def measure_reader(reader: str, data_set: str, job_count: int, client: redis.Redis | None = None) -> bool:
    """Print one row, and return whether it is within the limits."""
    if client:
        client.slowlog_reset()
    output = subprocess.check_output([sys.executable, __file__, "--child", reader])
    listed_count, seconds, cpu_seconds, rss_mb = json.loads(output)
    blocking_ms = (
        max((entry["duration"] / 1000 for entry in client.slowlog_get(-1)), default=0) if client else 0
    )
    is_complete = listed_count == job_count or reader in ("find_keys", "stream_length")
    is_ok = is_complete and blocking_ms <= MAX_BLOCKING_MS and rss_mb <= MAX_RSS_MB
    blocking = f"{blocking_ms:.0f}" if client else "-"
    cells = [
        reader,
        data_set,
        blocking,
        f"{seconds:.2f}",
        f"{cpu_seconds:.2f}",
        rss_mb,
        "ok" if is_ok else "FAILED",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return is_ok


def enqueue_jobs(client: redis.Redis, reader: str, job_count: int, padding_bytes: int) -> set[str]:
    """Enqueue jobs in the format of `reader`, and return the Redis keys that hold them."""
    keys = set()
    pipeline = client.pipeline(transaction=False)
    for index in range(job_count):
        for command in ENQUEUE.get(reader, ENQUEUE["sidekiq"])(f"{KEY_PREFIX}{index}", "x" * padding_bytes):
            pipeline.execute_command(*command)
            keys.add(command[1])
        if len(pipeline) * (padding_bytes + 1000) > 1_000_000:
            pipeline.execute()
    pipeline.execute()
    return keys


def measure_redis(client: redis.Redis, readers: list[str]) -> Iterator[bool]:
    client.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    for data_set, script, count in (
        ("300,000 unrelated keys", FILL_KEYS, UNRELATED_KEY_COUNT),
        ("a list, hash and sorted set of 300,000", FILL_COLLECTIONS, COLLECTION_SIZE),
    ):
        client.flushall()
        for start in range(0, count, 1000):
            client.eval(script, 0, start)
        for reader in readers:
            keys = enqueue_jobs(client, reader, 10, 0)
            yield measure_reader(reader, data_set, 10, client)
            client.delete(*keys)
    for data_set, job_count, padding_bytes in (
        ("20,000 small jobs", SMALL_JOB_COUNT, 0),
        ("1,000 jobs of 1 MB", LARGE_JOB_COUNT, LARGE_JOB_BYTES),
    ):
        for reader in readers:
            client.flushall()
            enqueue_jobs(client, reader, job_count, padding_bytes)
            yield measure_reader(reader, data_set, job_count, client)


async def run_benchmarks(selected: list[str]) -> bool:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    open_store = pkgutil.resolve_name("store_fixtures:open_store")
    adopt_orphans()
    print("| Reader | Data | Longest command, ms | Seconds | CPU seconds | Peak RSS, MB | |")
    print("|---|---|--:|--:|--:|--:|---|")
    results = []
    async with open_store("redis", {"save": ""}) as store:
        os.environ.update(
            store.build_environment(store.port), QUEUEQUAKE_STORES="redis", REDIS_PORT_NUMBER=str(store.port)
        )
        readers = [
            name for name in (*ENQUEUE, "find_keys", "stream_length") if name in selected or not selected
        ]
        with redis.from_url(os.environ["REDIS_URL"], socket_timeout=None) as client:
            results += measure_redis(client, readers)
    async with open_store("postgres") as store:
        os.environ.update(store.build_environment(store.port), QUEUEQUAKE_STORES="postgres")
        with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
            connection.execute(FILL_POSTGRES)
        for reader in ("river", "find_keys"):
            if reader in selected or not selected:
                results.append(measure_reader(reader, "1,000 jobs of 1 MB, PostgreSQL", LARGE_JOB_COUNT))
    return all(results)


def report_child(reader: str) -> None:
    start, cpu_start = time.monotonic(), time.process_time()
    listed_count = asyncio.run(run_reader(reader))
    # Unlike ru_maxrss, VmHWM excludes the parent's memory.
    rss_kb = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(
        json.dumps([listed_count, time.monotonic() - start, time.process_time() - cpu_start, rss_kb // 1024])
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        report_child(sys.argv[2])
    else:
        sys.exit(not asyncio.run(run_benchmarks(sys.argv[1:])))
