"""Celery, with its broker and its result backend on Redis or PostgreSQL."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
lazy import base64
lazy from datetime import UTC, datetime

from queuequake.extend import Entry, Preset, State
lazy import yaml

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
from queuequake_queues.presets.reading import has_store
lazy from queuequake_queues.presets.reading import fan_in, keyspace, payloads, tables

PRESET = Preset(
    library="Celery",
    stores=("redis",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "Celery hands out an unacknowledged task again after `visibility_timeout` in "
        "`broker_transport_options` (an hour by default), and looks for one every "
        "`unacked_restore_interval` times `unacked_restore_throttle` seconds (100). A worker that dies "
        "while it looks holds up the others for `unacked_mutex_expire` (300 s)."
    ),
    install="pip install 'celery[redis]'",
    starter=locate_starter("celery"),
)

_BINDING = "_kombu.binding."
_SEPARATOR = "\x06\x16"  # between the parts of a binding, and before a queue's priority
_PRIORITY_SUFFIXES = ("", *(f"{_SEPARATOR}{priority}" for priority in range(1, 10)))
_SIGNED_SEPARATOR = b"\x00\x01"
_COMPRESSED_RESULT = b"\x00celery-compressed\x00"  # followed by a content type, a NUL and the data
_DELIVERY_TAG = "^%x+%-%x+%-%x+%-%x+%-%x+$"
_CHORD_RESULTS = "celery-taskset-meta-"

# The SQLAlchemy transport hides a message when it delivers it, and never delivers that row again.
_SQLALCHEMY_MESSAGES = "SELECT 'ready', payload FROM {table} WHERE visible"
_PGMQ_MESSAGES = """
SELECT CASE WHEN vt <= now() THEN 'ready' WHEN read_ct = 0 THEN 'delayed' ELSE 'running' END, message::text
FROM {table}
"""
_RESULT_COLUMNS = ("task_id", "status", "result", "date_done", "traceback")
_FAILURES = "SELECT task_id, name, args, kwargs FROM {table} WHERE status = 'FAILURE' AND args IS NOT NULL"
_RESULTS = "SELECT task_id, result FROM {table} WHERE status = 'SUCCESS' AND task_id = ANY({ids}::text[])"


def list_entries() -> Iterator[Entry]:
    # A consumer is registered under the id of a chord's group, or of a task in its header.
    return fan_in.list_jobs_and_results(_list_messages, _list_results)


def _list_messages(consumers: fan_in.Consumers[str]) -> Iterator[Entry]:
    for state, message in _read_messages():
        match message:
            case {"body": _, "properties": dict()}:
                is_delayed = state == "running" and not _is_due(message)
                yield from _parse_message("delayed" if is_delayed else state, message, consumers)
            case _:
                yield Entry(state, None)


def _read_messages() -> Iterator[tuple[State, Any]]:
    if has_store("redis"):
        for database in keyspace.open_databases():
            yield from _read_redis_messages(database)
    if has_store("postgres"):
        for state, text in tables.read_rows(
            tables.TableQuery("", ("visible", "payload", "version", "queue_id"), _SQLALCHEMY_MESSAGES),
            tables.TableQuery("^q_", ("msg_id", "read_ct", "vt", "message"), _PGMQ_MESSAGES),
        ):
            yield state, payloads.decode_container((text or "").encode())


def _read_redis_messages(database: keyspace.RedisDatabaseReader) -> Iterator[tuple[State, Any]]:
    """Kombu has a list for each queue and priority, and a hash of unacknowledged messages."""
    declared_queues, read_queues = {"celery"}, set[str]()
    invalid_counts = Counter[str]()
    # These keys can have any name, so they are also selected by their contents.
    for item in database.scan_items(
        keyspace.Selector("list", sample='"properties"%s*:'),
        keyspace.Selector("hash", "unacked$"),
        keyspace.Selector("hash", sample=_DELIVERY_TAG),
        keyspace.Selector("set", "_kombu%.binding%."),
    ):
        if item.type == "set":
            queue = keyspace.decode_name(item.value).rpartition(_SEPARATOR)[2]
            declared_queues.add(item.key.partition(_BINDING)[0] + queue)
            continue
        match item.type, payloads.decode_container(item.value):
            case "list", {"body": _, "properties": dict()} as message:
                read_queues.add(item.key)
                yield "ready", message
            case "hash", [{"body": _, "properties": dict()} as message, _, _]:
                yield "running", message
            case "list", _:
                invalid_counts[item.key] += 1
            case _ if item.key.endswith("unacked"):
                yield "running", None
    # An invalid element is an unreadable job only in a list that is known to be a queue.
    for _ in range(sum(invalid_counts[key] for key in read_queues)):
        yield "ready", None
    names = {queue + suffix for queue in declared_queues for suffix in _PRIORITY_SUFFIXES} - read_queues
    for item in database.read_items(sorted(names), keyspace.Selector("list")):
        yield "ready", payloads.decode_container(item.value)


def _parse_message(
    state: State, message: dict[str, Any], consumers: fan_in.Consumers[str]
) -> Iterator[Entry]:
    headers = message.get("headers") or {}
    match _decode_body(message):
        case [args, kwargs, embedded] if "task" in headers:
            task, task_id, group_id = headers["task"], headers.get("id"), headers.get("group")
        case {"task": task} as body:  # protocol 1
            args, kwargs = body.pop("args", None), body.pop("kwargs", None)
            embedded, task_id, group_id = body, body.get("id"), body.get("taskset")
        case list() | dict() if "task" not in headers:
            return  # an event, or a reply to a remote control command
        case _:
            yield Entry(state, None)
            return
    # A chord's header is in the message itself, or in the options of a later step of its chain.
    for callback in payloads.find_fields(embedded, "chord"):
        if isinstance(callback, dict | list):
            for result_id in filter(None, [group_id, *payloads.find_fields(embedded, "group_id")]):
                consumers.register(str(result_id), state, _get_task_name(callback))
    match task, args, kwargs:
        # Without native chords, this task polls the results of the header.
        case "celery.chord_unlock", [_, callback, *_], {"result": header}:
            for result_id in payloads.list_scalars(header):
                consumers.register(result_id, state, _get_task_name(callback))
            args, kwargs, embedded = None, None, [callback, embedded]
    arguments = [args, kwargs, payloads.find_fields(embedded, "args", "kwargs")]
    yield payloads.build_entry(state, arguments, task_id, task)


def _get_task_name(signature: object) -> object:
    return next(iter(payloads.find_fields(signature, "task")), None)


def _list_results(consumers: fan_in.Consumers[str]) -> Iterator[Entry]:
    """Yield the results that `consumers` refer to, and the failures that can be replayed.

    A failure can be replayed only if the backend stores its arguments, as with `result_extended`.
    """
    if has_store("redis"):
        for database in keyspace.open_databases():
            yield from _list_redis_results(database, consumers)
    if has_store("postgres"):
        for row in tables.read_rows(
            tables.TableQuery("", (*_RESULT_COLUMNS, "name", "args", "kwargs"), _FAILURES),
            tables.TableQuery("", _RESULT_COLUMNS, _RESULTS, list(consumers)),
        ):
            match row:
                case task_id, result:
                    yield fan_in.build_result_entry(consumers[task_id], _decode_result(result))
                case task_id, task, args, kwargs:
                    arguments = [_decode_result(args), _decode_result(kwargs)]
                    if payloads.UNREADABLE in arguments:
                        yield Entry("dead", None)
                    elif arguments != [None, None]:
                        yield payloads.build_entry("dead", arguments, task_id, task)


def _list_redis_results(
    database: keyspace.RedisDatabaseReader, consumers: fan_in.Consumers[str]
) -> Iterator[Entry]:
    chord_pattern = f"{_CHORD_RESULTS.replace('-', '%-')}.*%.j$"
    for item in database.scan_items(
        keyspace.Selector("string", "celery%-task%-meta%-"),
        keyspace.Selector("zset", chord_pattern),
        keyspace.Selector("list", chord_pattern, from_tail=True),
    ):
        if item.type != "string":
            if consumer := consumers.get(item.key.rpartition(_CHORD_RESULTS)[2].removesuffix(".j")):
                match _decode_result(item.value):
                    case [_, _, _, result]:
                        yield fan_in.build_result_entry(consumer, result)
                    case _:
                        yield Entry(consumer.state, None)
            continue
        match _decode_result(item.value):
            case {"status": "FAILURE", "args": args, "kwargs": kwargs} as result:
                yield payloads.build_entry("dead", [args, kwargs], result.get("task_id"), result.get("name"))
            case {"status": "SUCCESS", "task_id": str(task_id), "result": result} if task_id in consumers:
                yield fan_in.build_result_entry(consumers[task_id], result)
            case {"status": _}:
                pass
            case _:
                yield Entry("dead", None)  # it may be a failure


def _decode_result(data: bytes | None) -> Any:
    """Decode a value of the result backend, which does not record its serializer."""
    if data is None:
        return None
    if data.startswith(_COMPRESSED_RESULT):
        data = payloads.decompress_payload(data.removeprefix(_COMPRESSED_RESULT).partition(b"\x00")[2])
    value = payloads.decode_value(data)
    # Almost any text is valid YAML, but PyYAML's output always ends with a newline.
    return _parse_yaml(data) if value is payloads.UNREADABLE and data.endswith(b"\n") else value


def _decode_body(message: dict[str, Any]) -> Any:
    with suppress(ValueError, TypeError):
        body = payloads.decompress_payload(base64.b64decode(message["body"]))
        content_type = message.get("content-type")
        if content_type == "application/data":  # the `auth` serializer, which signs another's output
            _, _, inner_type, _, body = base64.b64decode(body).split(_SIGNED_SEPARATOR, 4)
            content_type = inner_type.decode()
        return _parse_yaml(body) if content_type == "application/x-yaml" else payloads.decode_container(body)
    return None


def _parse_yaml(data: bytes) -> Any:
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        return yaml.safe_load(data)
    return payloads.UNREADABLE


def _is_due(message: dict[str, Any]) -> bool:
    with suppress(KeyError, ValueError, TypeError):
        return datetime.fromisoformat(message["headers"]["eta"]) <= datetime.now(UTC)
    return True
