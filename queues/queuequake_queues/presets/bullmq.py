"""BullMQ on Redis, where a job is a hash whose id is in one list or sorted set, or on PostgreSQL."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from queuequake.extend import Entry, Preset, State

from queuequake_queues.presets import locate_starter
from queuequake_queues.presets.reading import has_store
lazy from queuequake_queues.presets.reading import fan_in, keyspace, payloads, tables

PRESET = Preset(
    library="BullMQ",
    stores=("redis", "postgres"),
    entries=f"{__name__}:list_entries",
    # The lock's 30 s, then one check that marks the job and another that moves it.
    recover_within=100.0,
    recovery=(
        "BullMQ moves a dead worker's job back once its `lockDuration` has passed and two checks, "
        "`stalledInterval` apart, have seen it; both are 30 s by default."
    ),
    install="npm install bullmq ioredis",
    starter=locate_starter("bullmq"),
)

_STATES_BY_SUFFIX: dict[str, State] = {
    "wait": "ready",
    "paused": "ready",
    "prioritized": "ready",
    "active": "running",
    "delayed": "delayed",
    "waiting-children": "delayed",
    "failed": "dead",
}
_SQL_STATES: dict[str, State] = {"waiting": "ready", "active": "running", "failed": "dead"}
_UNFINISHED_JOBS = "SELECT state, data, id, queue || ':' || name FROM {table} WHERE state <> 'completed'"
_DEDUPLICATED_JOBS = """
SELECT 'delayed', payload -> 'data', payload ->> 'jobId', queue || ':' || (payload ->> 'name') FROM {table}
"""
_CHILD_RESULTS = """
SELECT parent.state, dependency.value, parent.queue || ':' || parent.name
FROM {table} AS dependency
JOIN {schema}.job AS parent ON (parent.queue, parent.id) = (dependency.parent_queue, dependency.parent_id)
WHERE parent.state <> 'completed' AND dependency.status IN ('processed', 'ignored')
"""


def list_entries() -> Iterator[Entry]:
    if has_store("redis"):
        for database in keyspace.open_databases():
            yield from _list_redis_entries(database)
    if has_store("postgres"):
        yield from _list_postgres_entries()


def _list_postgres_entries() -> Iterator[Entry]:
    for row in tables.read_rows(
        tables.TableQuery("^job$", ("state", "data", "opts", "stalled_count"), _UNFINISHED_JOBS),
        tables.TableQuery("^dedup_next$", ("dedup_id", "payload"), _DEDUPLICATED_JOBS),
        tables.TableQuery("^job_dependency$", ("parent_queue", "child_key", "value"), _CHILD_RESULTS),
    ):
        state = _SQL_STATES.get(row[0], "delayed")
        match row:
            case _, result, task:
                yield fan_in.build_result_entry(fan_in.Consumer(state, task), result)
            case _:
                yield payloads.build_entry(state, *row[1:])


def _list_redis_entries(database: keyspace.RedisDatabaseReader) -> Iterator[Entry]:
    selectors = [
        keyspace.Selector(type_name, f":{suffix.replace('-', '%-')}$")
        for suffix in _STATES_BY_SUFFIX
        for type_name in ("list", "zset")
    ]
    # With `keepLastIfActive`, a job waits in a `dn` hash until the job that it duplicates has finished.
    for page in database.scan_pages(*selectors, keyspace.Selector("hash", ":dn:")):
        jobs: dict[str, tuple[State, str, str]] = {}
        for item in page:
            if item.type != "hash":
                queue, _, suffix = item.key.rpartition(":")
                job_id = keyspace.decode_name(item.value)
                jobs[f"{queue}:{job_id}"] = _STATES_BY_SUFFIX[suffix], queue, job_id
            elif item.label == "jid":
                jobs[item.key] = "delayed", item.key.partition(":dn:")[0], keyspace.decode_name(item.value)
        yield from _read_jobs(database, jobs)


def _read_jobs(
    database: keyspace.RedisDatabaseReader, jobs: dict[str, tuple[State, str, str]]
) -> Iterator[Entry]:
    """Yield the entries of `jobs`, which maps the key of a job's hash to its state, queue and id."""
    # A parent has its children's results in `processed`, and the errors that it ignores in `failed`.
    # These are read last, since a child can be removed as soon as it has added its result.
    parent_keys = {f"{key}:{suffix}": key for key in jobs for suffix in ("processed", "failed")}
    tasks: dict[str, str] = {}
    items = database.read_items([*jobs, *parent_keys], keyspace.Selector("hash"))
    for key, fields in groupby(items, attrgetter("key")):
        if key in jobs:
            state, queue, job_id = jobs[key]
            job = {field.label: field.value for field in fields}
            tasks[key] = f"{queue}:{keyspace.decode_name(job.get('name', b''))}"
            data = payloads.decode_value(job.get("data", b""))
            is_readable = data is not payloads.UNREADABLE
            yield payloads.build_entry(state, data, job_id, tasks[key]) if is_readable else Entry(state, None)
        elif (parent_key := parent_keys[key]) in tasks:
            consumer = fan_in.Consumer(jobs[parent_key][0], tasks[parent_key])
            for field in fields:
                # A child that returns `undefined` leaves an empty string.
                is_json = key.endswith(":processed") and field.value
                yield fan_in.build_result_entry(
                    consumer, payloads.decode_value(field.value) if is_json else field.value
                )
