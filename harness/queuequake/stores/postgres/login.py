"""Logs a PostgreSQL client in as the trial's own role, whatever user, password and database it names."""

import struct

from queuequake.stores.postgres.codec import ENCRYPTION_REQUESTS, MAX_STARTUP_BYTES
from queuequake.stores.postgres.roles import DATABASE, PASSWORD
from queuequake.stores.wire import LoginRewriter

_STARTUP_HEADER = struct.Struct("!ii")  # the length and the protocol version
_MESSAGE_HEADER = struct.Struct("!ci")
_PASSWORD_REQUEST = b"R" + struct.pack("!ii", 8, 3)  # AuthenticationCleartextPassword
_NEGOTIATE_VERSION = b"v"


class PostgresLoginRewriter(LoginRewriter):
    """It answers the server's request for a password itself, so the client sees `trust` authentication."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._requests: bytes | None = b""  # an incomplete start-up packet; None once it has been sent
        self._replies = b""  # an incomplete message
        self._pending_encryption_replies = 0  # of one byte each

    def rewrite_requests(self, data: bytes) -> bytes:
        if self._requests is None or self.is_done:
            return data
        output, pending = b"", self._requests + data
        while len(pending) >= _STARTUP_HEADER.size:
            length, code = _STARTUP_HEADER.unpack_from(pending)
            is_startup = code >> 16 == 3
            if not 8 <= length <= MAX_STARTUP_BYTES or not (is_startup or code in ENCRYPTION_REQUESTS):
                # A cancel request, or bytes that the server will reject.
                self._requests = None
                return output + pending
            if len(pending) < length:
                break
            packet, pending = pending[:length], pending[length:]
            if is_startup:
                self._requests = None
                return output + self._rewrite_startup(code, packet[_STARTUP_HEADER.size :]) + pending
            output += packet
            self._pending_encryption_replies += 1
        self._requests = pending
        return output

    def _rewrite_startup(self, version: int, body: bytes) -> bytes:
        fields = body.removesuffix(b"\0").split(b"\0")
        parameters = dict(zip(fields[::2], fields[1::2], strict=False))
        parameters |= {b"user": self._role.encode(), b"database": DATABASE.encode()}
        body = b"".join(b"%s\0%s\0" % pair for pair in parameters.items()) + b"\0"
        return _STARTUP_HEADER.pack(_STARTUP_HEADER.size + len(body), version) + body

    def rewrite_replies(self, data: bytes) -> tuple[bytes, bytes]:
        if self.is_done:
            return data, b""
        count = min(self._pending_encryption_replies, len(data))
        self._pending_encryption_replies -= count
        output, pending = data[:count], self._replies + data[count:]
        while len(pending) >= len(_PASSWORD_REQUEST):
            kind, length = _MESSAGE_HEADER.unpack_from(pending)
            if pending.startswith(_PASSWORD_REQUEST):
                self.is_done, password = True, PASSWORD.encode() + b"\0"
                answer = _MESSAGE_HEADER.pack(b"p", 4 + len(password)) + password
                return output + pending.removeprefix(_PASSWORD_REQUEST), answer
            if kind != _NEGOTIATE_VERSION or not 4 <= length <= MAX_STARTUP_BYTES:
                self.is_done = True
                return output + pending, b""
            if len(pending) <= length:
                break
            output, pending = output + pending[: length + 1], pending[length + 1 :]
        self._replies = pending
        return output, b""
