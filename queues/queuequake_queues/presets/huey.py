"""huey on Redis or PostgreSQL. A running task is in the store only on Redis, and only with `acks=True`."""

from collections.abc import Iterator
from typing import Any, cast

from queuequake.extend import Entry, Preset, State

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
from queuequake_queues.presets.reading import has_store
lazy from queuequake_queues.presets.reading import fan_in, keyspace, payloads, tables

PRESET = Preset(
    library="huey",
    stores=("redis", "postgres"),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "With `acks=True`, huey moves a dead worker's task to its dead-letter queue after `lease_timeout` "
        "(300 s by default); only `storage.dlq_requeue()` runs it again."
    ),
    install="pip install huey redis",
    starter=locate_starter("huey"),
)

_STATES_BY_KEY_TYPE: dict[str, State] = {"redis": "ready", "schedule": "delayed", "lease_items": "running"}
# A priority queue prefixes each task with a timestamp, and its leases prefix that with the priority.
_PREFIX_LENGTHS = (0, 8, 16)
_MESSAGE_FIELDS = (
    *("id", "name", "eta", "retries", "retry_delay", "priority", "args", "kwargs", "on_complete", "on_error"),
    *("expires", "expires_resolved", "timeout", "chord_config"),
)
_MAX_STEPS = 10_000  # a pickle can contain a cycle
# PostgresHuey's tables have a prefix, and SqlHuey's have none.
_TASKS = "SELECT 'ready', queue, data FROM {table} WHERE pg_typeof(data) = 'bytea'::regtype"
_SCHEDULED_TASKS = "SELECT 'delayed', queue, data FROM {table} WHERE pg_typeof(data) = 'bytea'::regtype"
_RESULTS = "SELECT queue, key, value FROM {table} WHERE key = ANY({ids}::text[])"

type _ChordId = tuple[str, str, int]  # the queue's name, the chord's id, and its number of members


def list_entries() -> Iterator[Entry]:
    return fan_in.list_jobs_and_results(_list_tasks, _list_chord_results)


def _list_tasks(consumers: fan_in.Consumers[_ChordId]) -> Iterator[Entry]:
    if has_store("redis"):
        for database in keyspace.open_databases():
            yield from (_parse_task(*task, consumers) for task in _read_redis_tasks(database))
    if has_store("postgres"):
        for state, queue, data in tables.read_rows(
            tables.TableQuery("(^|_)task$", ("queue", "data", "priority"), _TASKS),
            tables.TableQuery("(^|_)schedule$", ("queue", "data", "timestamp"), _SCHEDULED_TASKS),
        ):
            yield _parse_task(state, queue, data, consumers)


def _read_redis_tasks(database: keyspace.RedisDatabaseReader) -> Iterator[tuple[State, str, bytes]]:
    for item in database.scan_items(
        keyspace.Selector("list", "^huey%.redis%."),
        keyspace.Selector("zset", "^huey%.redis%."),
        keyspace.Selector("zset", "^huey%.schedule%."),
        keyspace.Selector("hash", "^huey%.lease_items%."),
    ):
        _, key_type, queue = item.key.split(".", 2)
        state = _STATES_BY_KEY_TYPE[key_type]
        if state == "running":
            dead_letter_key, receipt = map(keyspace.encode_name, (f"huey.dlq.{queue}", item.label))
            if database.client.zscore(dead_letter_key, receipt) is not None:
                state = "dead"
        yield state, queue, item.value


def _list_chord_results(consumers: fan_in.Consumers[_ChordId]) -> Iterator[Entry]:
    by_key = {
        (queue, f"chord:{chord_id}:{index}"): consumer
        for (queue, chord_id, size), consumer in consumers.items()
        for index in range(size)
    }
    if by_key:
        for queue, key, data in _read_results(list(by_key)):
            if consumer := by_key.get((queue, key)):
                yield fan_in.build_result_entry(consumer, payloads.decode_value(data))


def _read_results(keys: list[tuple[str, str]]) -> Iterator[tuple[str, str, bytes]]:
    if has_store("redis"):
        for database in keyspace.open_databases():
            for queue, key in keys:
                # RedisExpireHuey stores each result in a string of its own.
                client = database.client
                if data := client.hget(f"huey.results.{queue}", key) or client.get(f"huey.r.{queue}.{key}"):
                    yield queue, key, cast(bytes, data)
    if has_store("postgres"):
        ids = [key for _, key in keys]
        yield from tables.read_rows(tables.TableQuery("(^|_)kv$", ("queue", "key", "value"), _RESULTS, ids))


def _parse_task(state: State, queue: str, data: bytes, consumers: fan_in.Consumers[_ChordId]) -> Entry:
    for prefix_length in _PREFIX_LENGTHS:
        if not (message := _parse_message(payloads.decode_container(data[prefix_length:]))):
            continue
        arguments = []
        # The message, and those nested in it: later steps, error handlers and chord callbacks.
        messages = [message]
        for step in messages:
            arguments += [step.get("args"), step.get("kwargs")]
            messages += filter(None, (_parse_message(step.get(name)) for name in ("on_complete", "on_error")))
            match step.get("chord_config"):
                case [str(chord_id), int(size), _, nested] if callback := _parse_message(nested):
                    consumers.register((queue, chord_id, size), state, callback["name"])
                    messages.append(callback)
            if len(messages) > _MAX_STEPS:
                return Entry(state, None)
        return payloads.build_entry(state, arguments, message["id"], message["name"])
    return Entry(state, None)


def _parse_message(value: object) -> dict[str, Any] | None:
    """Return the fields of a message in huey's JSON or pickle format, or None."""
    match value:
        case {"__huey__": "message", "value": {"id": _, "name": _} as fields}:
            return dict(fields)
        case [str(), str(), _, _, _, _, _, _, *_]:
            return dict(zip(_MESSAGE_FIELDS, value, strict=False))
    return None
