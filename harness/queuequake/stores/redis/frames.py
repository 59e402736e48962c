"""Splits one direction of a Redis connection into whole commands or replies.

hiredis will not do here: it does not say where a value starts, and it holds each one whole in memory.
"""

from collections.abc import Iterator

from queuequake.stores.wire import MAX_RETAINED_BYTES, OVERHEAD_BYTES, ProtocolError

ARRAY, PUSH, STATUS = b"*>+"
_MAX_LINE_BYTES = 64 << 10  # Redis's own limit on an inline command
_BLOBS = frozenset(b"$=!")
_SCALARS = frozenset(b"+-:,(#")
_ERRORS = frozenset(b"-!")
_NULL, _ATTRIBUTE = b"_|"
_ELEMENTS_PER_ENTRY = dict(zip(b"*~>%|", (1, 1, 1, 2, 2), strict=True))


class Frame:
    """One top-level value, flattened."""

    __slots__ = ("is_error", "kind", "length", "remaining_bytes", "values")

    def __init__(self, kind: int) -> None:
        self.kind = kind  # its type byte
        self.values: list[bytes] = []  # its strings and numbers, up to the size limit; no nulls
        self.length = 0  # of the outermost aggregate
        self.is_error = False  # it is, or holds, an error
        self.remaining_bytes = MAX_RETAINED_BYTES

    @property
    def is_aggregate(self) -> bool:
        return self.kind in _ELEMENTS_PER_ENTRY


class FrameParser:
    """Reads RESP2 and RESP3, in chunks of any size."""

    def __init__(self, *, inline: bool) -> None:
        self._allows_inline = inline  # a line of words may stand for an array, as it may in a request
        self._partial_line = b""  # an incomplete line
        self._frame = Frame(ARRAY)
        self._remaining_elements = 0  # elements that the frame lacks
        self._remaining_blob_bytes = 0  # bytes still to come of a blob, with its CRLF
        self._bytes_to_retain = 0  # how many of those belong in the frame

    def feed(self, data: bytes) -> Iterator[tuple[int, Frame]]:
        """The frames that `data` completes, each with the offset of its first byte in `data`, or 0."""
        frame, remaining_elements, start, position = self._frame, self._remaining_elements, 0, 0
        if self._remaining_blob_bytes:
            position = self._continue_blob(data)
            if not self._remaining_blob_bytes and not remaining_elements:
                yield 0, frame
        carried_length = len(self._partial_line)
        data, self._partial_line = self._partial_line + data, b""
        size = len(data)
        while position < size:
            end = data.find(b"\n", position, position + _MAX_LINE_BYTES)
            if end < 0:
                if size - position >= _MAX_LINE_BYTES:
                    raise ProtocolError("a line exceeds the length limit")
                self._partial_line = data[position:]
                break
            kind = data[position]
            if not remaining_elements:
                frame, remaining_elements, start = (
                    Frame(kind),
                    1,
                    position - carried_length if position else 0,
                )
                if self._allows_inline and kind != ARRAY:
                    frame.values = data[position:end].split()
                    frame.length = len(frame.values)
                    frame.remaining_bytes -= end - position + OVERHEAD_BYTES * frame.length
                    remaining_elements, position = 0, end + 1
                    yield start, frame
                    continue
            line, position = data[position + 1 : end - 1], end + 1
            remaining_elements -= 1
            if kind in _BLOBS:
                if (length := int(line)) >= 0:
                    retained_length = 0
                    if (capacity := frame.remaining_bytes) > 0:
                        retained_length = length if length < capacity else capacity
                        frame.values.append(data[position : position + retained_length])
                        frame.remaining_bytes = capacity - retained_length - OVERHEAD_BYTES
                    if position + length + 2 > size:
                        self._bytes_to_retain = max(position + retained_length - size, 0)
                        self._remaining_blob_bytes = position + length + 2 - size
                    position += length + 2
            elif kind in _ELEMENTS_PER_ENTRY:
                if (length := int(line)) > 0:
                    remaining_elements += length * _ELEMENTS_PER_ENTRY[kind]
                    frame.length = frame.length or length
                # An attribute comes before a value, and does not stand for it.
                remaining_elements += kind == _ATTRIBUTE
            elif kind in _SCALARS:
                if frame.remaining_bytes > 0:
                    frame.values.append(line)
                    frame.remaining_bytes -= len(line) + OVERHEAD_BYTES
            elif kind != _NULL:
                raise ProtocolError("not a RESP type")
            if kind in _ERRORS:
                frame.is_error = True
            if not remaining_elements and not self._remaining_blob_bytes:
                yield start, frame
        self._frame, self._remaining_elements = frame, remaining_elements

    def _continue_blob(self, data: bytes) -> int:
        if retained := data[: self._bytes_to_retain]:
            self._frame.values[-1] += retained
            self._bytes_to_retain -= len(retained)
        consumed_length = min(self._remaining_blob_bytes, len(data))
        self._remaining_blob_bytes -= consumed_length
        return consumed_length
