"""Reading Redis in bounded pages, while the app's processes continue to move jobs between keys."""

import json
import os
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import batched
from typing import Any, Literal, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_SCRIPT = resources.read_text("queuequake", "stores/redis/read_page.lua")
_MAX_KEYS_PER_PAGE = 1000


class Selector(NamedTuple):
    """Selects the keys of one type. `name` and `sample` are Lua patterns, and "" matches everything."""

    type: Literal["string", "list", "set", "zset", "hash"]
    name: str = ""
    sample: str = ""  # for the first or last element of a list, or any one field name of a hash
    from_tail: bool = False  # whether the library pushes to the tail of this list


class Item(NamedTuple):
    """A string, an element of a collection, or the value of a hash field."""

    key: str
    type: str
    value: bytes
    label: str = ""  # the field name in a hash, the score in a sorted set


class RedisDatabaseReader:
    """The database that `client` has selected."""

    def __init__(self, client: redis.Redis, tracker: _WriteTracker) -> None:
        self.client = client
        self._tracker = tracker

    def scan_pages(self, *selectors: Selector) -> Iterator[list[Item]]:
        """Yield the items of all selected keys. Each page is read atomically, and small queues fit in one.

        Keys that are written during the scan are read with the scanned ones, and keys that are written
        while the pages are read or processed are read once more. A job that moves to another key is
        therefore missed only if it moves during both passes, and the keys do not fit in one page.
        """
        self._tracker.pop_written_keys()
        keys: dict[bytes, None] = {}
        cursor = None
        while cursor != b"0":
            cursor, selected = self.client.eval(_SCRIPT, 0, "scan", cursor or 0, _encode_selectors(selectors))
            keys |= dict.fromkeys(selected)
        digests = set[int]()
        for _ in range(2):
            keys |= dict.fromkeys(self._tracker.pop_written_keys())
            for page in self._read_pages(list(keys), selectors):
                new_items = [item for item in page if hash(item) not in digests]
                digests.update(map(hash, new_items))
                yield new_items
            keys = {}

    def scan_items(self, *selectors: Selector) -> Iterator[Item]:
        """Yield the items of `scan_pages`."""
        for page in self.scan_pages(*selectors):
            yield from page

    def read_items(self, keys: Iterable[str], *selectors: Selector) -> Iterator[Item]:
        """Yield the items of those `keys` that exist and are selected, in the order of `keys`."""
        for page in self._read_pages([encode_name(key) for key in keys], selectors):
            yield from page

    def _read_pages(self, keys: list[bytes], selectors: tuple[Selector, ...]) -> Iterator[list[Item]]:
        index, cursor, chunks = 0, b"", list[bytes]()
        while batch := keys[index : index + _MAX_KEYS_PER_PAGE]:
            arguments: list[bytes | str] = [*batch, "read", cursor, _encode_selectors(selectors)]
            finished_count, cursor, records = self.client.eval(_SCRIPT, len(batch), *arguments)
            index += finished_count
            page: list[Item] = []
            for key, type_name, elements in records:
                if type_name == b"string":
                    chunks += elements
                    if cursor and key == keys[index]:
                        continue
                    elements = [b"".join(chunks)]
                chunks = []
                page += _build_items(decode_name(key), type_name.decode(), elements)
            yield page


class _WriteTracker:
    """Receives the name of every key that any client writes, through Redis's client-side caching."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        connection.send_command("CLIENT", "ID")
        connection.send_command("CLIENT", "TRACKING", "ON", "BCAST", "REDIRECT", connection.read_response())
        connection.read_response()
        connection.send_command("SUBSCRIBE", "__redis__:invalidate")
        connection.read_response()

    def pop_written_keys(self) -> set[bytes]:
        """Return the keys, of any database, that have been written since the previous call."""
        keys = set[bytes]()
        self._connection.send_command("PING")
        while (reply := self._connection.read_response())[0] != b"pong":
            keys.update(reply[2] or ())  # None after FLUSHDB
        return keys


def open_databases() -> Iterator[RedisDatabaseReader]:
    """Yield each database that has keys. Each reader is valid until the next one is yielded."""
    options = {"protocol": 2, "socket_timeout": None, "retry": Retry(NoBackoff(), 0)}
    with redis.Redis.from_url(os.environ["REDIS_URL"], single_connection_client=True, **options) as client:
        tracker = _WriteTracker(client.connection_pool.get_connection())
        for name in client.info("keyspace"):
            client.select(int(name.removeprefix("db")))
            yield RedisDatabaseReader(client, tracker)


def decode_name(name: bytes) -> str:
    """Decode a key, field name or id. `encode_name` restores any bytes that are not UTF-8."""
    return name.decode(errors="surrogateescape")


def encode_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _encode_selectors(selectors: tuple[Selector, ...]) -> str:
    return json.dumps([selector._asdict() for selector in selectors])


def _build_items(key: str, type_name: str, elements: list[bytes]) -> list[Item]:
    if type_name not in ("hash", "zset"):
        return [Item(key, type_name, element) for element in elements]
    pairs = batched(elements, 2, strict=True)
    if type_name == "hash":
        return [Item(key, type_name, value, decode_name(field)) for field, value in pairs]
    return [Item(key, type_name, member, score.decode()) for member, score in pairs]
