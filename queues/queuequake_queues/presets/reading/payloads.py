"""Decoding a job's payload into the scalars of its arguments, for any common serializer and compression."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
lazy import bz2
lazy import lzma
lazy import uuid
lazy from compression import zstd

import msgspec
from queuequake.extend import Entry, State

from queuequake_queues.presets.reading import pickles

UNREADABLE = sentinel("UNREADABLE")

_MAX_DECOMPRESSED_BYTES = 512 << 20  # the maximum size of a Redis string
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": partial(zlib.decompressobj, zlib.MAX_WBITS | 16),
    b"BZh": lambda: bz2.BZ2Decompressor(),
    b"\xfd7zXZ": lambda: lzma.LZMADecompressor(),
    b"\x28\xb5\x2f\xfd": lambda: zstd.ZstdDecompressor(),
}
_JSON = json.JSONDecoder()
_HEX_UUID = re.compile(r"[0-9a-f]{32}")
_GLOBAL_ID = re.compile(r"gid://[^/]+/[^/]+/([^?]+)")


def decode_value(data: bytes) -> Any:
    """Return the value that `data` encodes as JSON, a pickle or MessagePack, or `UNREADABLE`."""
    data = decompress_payload(data)
    for parse in (_parse_json, pickles.parse_pickle, msgspec.msgpack.decode):
        # TypeError: a MessagePack map whose key is a map.
        with suppress(ValueError, TypeError, RecursionError):
            return parse(data)
    return UNREADABLE


def decode_container(data: bytes) -> Any:
    """Return the list or dict that `data` encodes, or None."""
    value = decode_value(data)
    return value if isinstance(value, list | dict) else None


def decompress_payload(data: bytes) -> bytes:
    """Return `data` decompressed, or unchanged if it is in no supported compression format."""
    for magic, decompressor in _DECOMPRESSORS.items():
        if data.startswith(magic):
            with suppress(zlib.error, OSError, lzma.LZMAError, zstd.ZstdError):
                stream = decompressor()
                decompressed: bytes = stream.decompress(data, _MAX_DECOMPRESSED_BYTES)
                if stream.eof:
                    return decompressed
    return data


def build_entry(state: State, arguments: object, job_id: object = None, task: object = None) -> Entry:
    """Build the entry of a job whose payload is readable. Its values keep the order of `arguments`."""
    job_id, task = (
        None if name is None else str(name).encode(errors="replace").decode() for name in (job_id, task)
    )
    return Entry(state, list_scalars(arguments), job_id, task)


def find_fields(tree: object, *names: str) -> list[object]:
    """Return the values of every field with one of `names`, at any depth, outermost first."""
    mappings = (node for node in _walk_tree(tree) if isinstance(node, dict))
    return [mapping[name] for mapping in mappings for name in names if name in mapping]


def _parse_json(data: bytes) -> Any:
    text = data.decode().strip()
    value, end = _JSON.raw_decode(text)
    # A signature can follow the value. Any other text after a scalar means that `data` is not JSON.
    if not isinstance(value, list | dict) and text[end : end + 1] not in ("", ":"):
        raise ValueError(f"unexpected text at offset {end}")
    return value


def _walk_tree(tree: object) -> Iterator[object]:
    """Yield every node in pre-order, and a dict's values in the order of their keys."""
    # Iterative, and each container once: pickles and YAML can contain cycles.
    stack = [tree]
    visited = set()
    while stack:
        node = stack.pop()
        if isinstance(node, dict | list | tuple | set):
            if id(node) in visited:
                continue
            visited.add(id(node))
            if isinstance(node, dict):
                stack += reversed([node[key] for key in sorted(node, key=_get_sort_key)])
            else:
                stack += reversed(sorted(node, key=_get_sort_key) if isinstance(node, set) else node)
        yield node


def _get_sort_key(key: object) -> str:
    return key if isinstance(key, str) else ""


def list_scalars(tree: object) -> list[str]:
    """Return one string for each leaf of `tree`, followed by dict keys and alternative encodings.

    A leaf that cannot be an id, such as null, is "", so that the index of an argument does not depend on
    the values of those before it.
    """
    leaves: list[str] = []
    extras: list[str] = []
    for node in _walk_tree(tree):
        match node:
            case dict():
                extras += (text for key in node if (text := _format_scalar(key)))
                number = node.get("int")  # the state of a pickled UUID
                if isinstance(number, int) and 1 << 64 <= number < 1 << 128:
                    extras.append(str(uuid.UUID(int=number)))
            case list() | tuple() | set():
                pass
            case _:
                leaves.append(_format_scalar(node))
    scalars = leaves + extras
    return scalars + [decoded for text in scalars for decoded in _decode_string(text)]


def _format_scalar(value: object) -> str:
    match value:
        case bool():
            return ""
        case int() if value.bit_length() <= 128:
            return str(value)
        case float():
            return str(value).removesuffix(".0")
        case bytes() | bytearray():
            return value.decode(errors="replace")
        case str():
            return value
    return ""


def _decode_string(text: str) -> list[str]:
    """Return the scalars that `text` encodes as a hexadecimal UUID, a Rails GlobalID or JSON."""
    if _HEX_UUID.fullmatch(text):
        return [str(uuid.UUID(text))]
    if record := _GLOBAL_ID.match(text):
        return [record[1]]
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return list_scalars(json.loads(text))
    return []
