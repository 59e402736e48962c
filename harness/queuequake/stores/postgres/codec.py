"""Pairs the statements on a PostgreSQL connection with their replies.

An exchange ends at a simple Query, at a Sync, or at a COMMIT within a pipeline, on which the server acts
without waiting for the Sync. Messages that execute nothing, as when a statement is only being prepared,
are no exchange: a trigger on its SQL must fire when it runs.
"""

import re
import struct
from collections import OrderedDict
from typing import NamedTuple

from queuequake.stores.postgres.exchange import PostgresExchange, Statement
from queuequake.stores.postgres.messages import MessageParser
from queuequake.stores.wire import (
    MAX_RETAINED_BYTES,
    OVERHEAD_BYTES,
    ExchangeOffset,
    ParsingCodec,
    PendingRequests,
    ProtocolError,
    ReplyKind,
)

_QUERY, _PARSE, _BIND, _EXECUTE, _SYNC, _CLOSE, _FUNCTION_CALL, _COPY_DONE, _COPY_FAIL = b"QPBESCFcf"
_READY, _ROW, _COPY_DATA, _COMPLETE, _SUSPENDED, _BLANK_QUERY, _ERROR = b"ZDdCsIE"
_UNSOLICITED = frozenset(b"ANS")  # notifications, notices and changed settings come at any time
ENCRYPTION_REQUESTS = (80877103, 80877104)  # SSL and GSS
MAX_STARTUP_BYTES = 10_000  # the server's own limit
_MAX_NAMES = 1024  # statements, or portals, remembered for one connection
_COMMIT = re.compile(rb"\s*(?:commit|end)\b", re.IGNORECASE)
_UNKNOWN_SQL = b"(a statement that was never prepared)"
# Of several statements' results, the last in this order stands for the exchange.
_NOTHING, _NO_ROWS, _CHANGED, _ROWS, _FAILED = range(5)
_REPLIES: tuple[ReplyKind, ...] = ("ok", "empty", "ok", "value", "error")


class _PendingRequest(NamedTuple):
    exchange: PostgresExchange | None
    # Set where no ReadyForQuery ends the reply: it then ends with this many results.
    result_count: int = 0


class _NameCache[Value](OrderedDict[bytes, Value]):
    """An LRU cache, since clients also deallocate names with SQL that the codec does not parse."""

    def define(self, name: bytes, value: Value) -> None:
        self[name] = value
        self.move_to_end(name)
        if len(self) > _MAX_NAMES:
            self.popitem(last=False)


class PostgresCodec(ParsingCodec):
    def __init__(self) -> None:
        self._requests = MessageParser(b"BCDEFHPQSXcdfp")
        self._replies = MessageParser(b"123ACDEGHIKNRSTVWZcdnstv")
        self._pending_requests = PendingRequests[_PendingRequest]()
        self._startup: bytes | None = b""  # None once it is over
        self._pending_encryption_replies = 0  # one-byte answers due to requests for encryption
        self._prepared = _NameCache[bytes]()
        self._portals = _NameCache[Statement]()
        self._statements: list[Statement] = []
        self._executed_count = 0
        self._retained_bytes = 0
        self._ended_with_sync = False  # the last request ended in a Sync
        self._has_extra_sync = False
        self._result_count = 0
        self._result = _NOTHING

    def _read_requests(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        position = 0 if self._startup is None else self._read_startup(self._startup, data)
        start = 0  # the offset in `data` at which the previous exchange ended
        has_ended = False
        for offset, kind, body in self._requests.feed(data, position):
            if has_ended:
                start, has_ended = offset, False
            if pending := self._read_request(kind, body):
                if pending.exchange:
                    offsets.append((start, pending.exchange))
                self._pending_requests.add(pending, self._retained_bytes)
                self._statements, self._executed_count, self._retained_bytes, has_ended = [], 0, 0, True

    def _read_startup(self, pending: bytes, data: bytes) -> int:
        """Skip the start-up packets, which have no type byte. Returns the bytes of `data` consumed."""
        pending += data
        while len(pending) >= 8:
            length, code = struct.unpack_from("!ii", pending)
            if not 8 <= length <= MAX_STARTUP_BYTES or (code >> 16 != 3 and code not in ENCRYPTION_REQUESTS):
                raise ProtocolError("not a start-up packet")
            if len(pending) < length:
                break
            pending = pending[length:]
            if code not in ENCRYPTION_REQUESTS:
                self._startup = None
                self._pending_requests.add(_PendingRequest(None))
                return len(data) - len(pending)
            self._pending_encryption_replies += 1
        self._startup = pending
        return len(data)

    def _read_request(self, kind: int, body: bytes) -> _PendingRequest | None:
        """Process a client message. Returns the request that it completes, if any."""
        if kind == _BIND:
            portal, name, parameters = body.split(b"\0", 2)
            if sql := self._prepared.get(name):
                self._prepared.move_to_end(name)
            self._portals.define(portal, (_UNKNOWN_SQL if sql is None else sql, parameters))
        elif kind == _EXECUTE:
            statement = self._portals.get(body.partition(b"\0")[0], (_UNKNOWN_SQL, b""))
            self._add_statement(statement)
            if _COMMIT.match(statement[0]):
                return _PendingRequest(PostgresExchange(self._statements), self._executed_count)
        elif kind == _SYNC:
            if self._has_extra_sync:
                self._has_extra_sync = False
                return None
            self._ended_with_sync = True
            return _PendingRequest(PostgresExchange(self._statements) if self._statements else None)
        elif kind == _QUERY:
            self._add_statement((body.rstrip(b"\0"), b""))
            self._ended_with_sync = False
            return _PendingRequest(PostgresExchange(self._statements))
        elif kind == _PARSE:
            name, sql, *_ = body.split(b"\0", 2)
            self._prepared.define(name, sql)
        elif kind == _CLOSE:
            (self._prepared if body[:1] == b"S" else self._portals).pop(body[1:-1], None)
        elif kind in (_COPY_DONE, _COPY_FAIL):
            # The server ignored the Sync that followed the COPY's Execute, and answers the next instead.
            self._has_extra_sync = self._ended_with_sync and not self._statements
        elif kind == _FUNCTION_CALL:
            return _PendingRequest(None)
        return None

    def _add_statement(self, statement: Statement) -> None:
        self._executed_count += 1
        if self._retained_bytes < MAX_RETAINED_BYTES:
            self._statements.append(statement)
            self._retained_bytes += len(statement[0]) + len(statement[1]) + OVERHEAD_BYTES

    def _read_replies(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        position = min(self._pending_encryption_replies, len(data))
        if data[:position].strip(b"N"):
            raise ProtocolError("the connection is encrypted")
        self._pending_encryption_replies -= position
        start = None  # the offset in `data` of the current reply
        for offset, kind, body in self._replies.feed(data, position):
            if kind in _UNSOLICITED:
                continue
            if start is None:
                start = offset
            if kind == _READY:
                # After an error the server skips all up to the Sync, so several replies can end here.
                while (pending := self._pending_requests.pop_oldest()) and pending.result_count:
                    self._complete_exchange(pending, start, offsets)
            elif self._read_result(kind, body) and self._count_result():
                pending = self._pending_requests.pop_oldest()
            else:
                continue
            self._complete_exchange(pending, start, offsets)
            self._result_count, self._result, start = 0, _NOTHING, None

    def _read_result(self, kind: int, body: bytes) -> bool:
        """Process a server message. Returns whether it ends a statement's result."""
        if kind == _ROW:
            # A function that finds no job returns one row of nulls, and a null is four bytes of 0xff.
            if self._result < _ROWS and (len(body) == 2 or body[2:].strip(b"\xff")):
                self._result = _ROWS
        elif kind == _COMPLETE:
            count = body[:-1].rpartition(b" ")[2]
            if count.isdigit():
                is_empty = count == b"0" or body.startswith(b"SELECT")
                self._result = max(self._result, _NO_ROWS if is_empty else _CHANGED)
        elif kind == _COPY_DATA:
            self._result = max(self._result, _ROWS)
        elif kind == _ERROR:
            self._result = _FAILED
        return kind in (_COMPLETE, _SUSPENDED, _BLANK_QUERY)

    def _count_result(self) -> bool:
        """Count a statement's result. Returns whether it completes the oldest request's reply."""
        self._result_count += 1
        pending = self._pending_requests.peek_oldest()
        return pending is not None and pending.result_count == self._result_count

    def _complete_exchange(
        self, pending: _PendingRequest | None, start: int, offsets: list[ExchangeOffset]
    ) -> None:
        if pending and pending.exchange:
            pending.exchange.reply = _REPLIES[self._result]
            offsets.append((start, pending.exchange))
