"""Evidence of which enqueue created a ref that its producer never reported."""

import struct
from contextlib import suppress
lazy import uuid

# A shorter ref, such as a row id, can equal an unrelated value by coincidence.
DISTINCTIVE_LENGTH = 8
_MAX_BYTES = 16 << 10


class EnqueueTraffic:
    """The first bytes that a producer exchanged with the stores during one enqueue."""

    __slots__ = ("_replies", "_requests")

    def __init__(self) -> None:
        self._requests = self._replies = b""

    def add_request(self, data: bytes) -> None:
        self._requests += data[: _MAX_BYTES - len(self._requests)]

    def add_reply(self, data: bytes) -> None:
        self._replies += data[: _MAX_BYTES - len(self._replies)]

    def contains_ref(self, ref: str) -> bool:
        """A long `ref` counts anywhere. A short one counts only as a whole value that a store returned."""
        if len(ref) >= DISTINCTIVE_LENGTH:
            traffic = self._requests + self._replies
            if any(form in traffic for form in _encode_value(ref)):
                return True
        # Redis's integer and bulk string, and a column of a PostgreSQL row.
        framed = [b":%b\r\n" % ref.encode(), b"$%d\r\n%b\r\n" % (len(ref.encode()), ref.encode())]
        framed += [struct.pack("!i", len(form)) + form for form in _encode_value(ref)]
        return any(form in self._replies for form in framed)


def _encode_value(ref: str) -> list[bytes]:
    """Return `ref` as text, and in PostgreSQL's binary formats if it is an integer or a UUID."""
    forms = [ref.encode()]
    for size in (8, 4):
        with suppress(ValueError, OverflowError):
            forms.append(int(ref).to_bytes(size))
    with suppress(ValueError):
        forms.append(uuid.UUID(ref).bytes)
    return forms
