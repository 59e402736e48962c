"""Splits one direction of a PostgreSQL connection into messages."""

import struct
from collections.abc import Iterator

from queuequake.stores.wire import MAX_RETAINED_BYTES, ProtocolError

_HEADER = struct.Struct("!Bi")


class MessageParser:
    """Parses the messages after the start-up packet, each a type byte, a length and a body."""

    def __init__(self, kinds: bytes) -> None:
        self._kinds = frozenset(kinds)
        self._partial_header = b""  # an incomplete header
        self._kind = 0
        self._body = bytearray()
        self._remaining_bytes = 0  # bytes of the body

    def feed(self, data: bytes, position: int = 0) -> Iterator[tuple[int, int, bytes]]:
        """The messages that `data[at:]` completes: offset in `data` or 0, type, and the body's start."""
        if self._remaining_bytes:
            position = min(self._remaining_bytes, len(data))
            self._body += data[: min(position, MAX_RETAINED_BYTES - len(self._body))]
            self._remaining_bytes -= position
            if not self._remaining_bytes:
                yield 0, self._kind, bytes(self._body)
        carried_length = len(self._partial_header)
        data, self._partial_header = self._partial_header + data, b""
        size = len(data)
        while position < size:
            body_start = position + _HEADER.size
            if body_start > size:
                self._partial_header = data[position:]
                return
            kind, length = _HEADER.unpack_from(data, position)
            if length < 4 or kind not in self._kinds:
                raise ProtocolError("not a PostgreSQL message")
            end = position + 1 + length
            retained = data[
                body_start : end if length < MAX_RETAINED_BYTES + 4 else body_start + MAX_RETAINED_BYTES
            ]
            if end > size:
                self._kind, self._body, self._remaining_bytes = kind, bytearray(retained), end - size
                return
            yield position - carried_length if position else 0, kind, retained
            position = end
