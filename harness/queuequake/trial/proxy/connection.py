"""One client connection through the tap. Every byte passes unchanged, unless a fault holds or drops it.

The exception is the login of a connection that the sandbox has redirected.
"""

import asyncio
import socket
import struct
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Protocol, cast

from queuequake.platform.sandbox.network.peers import is_trusted_peer
from queuequake.stores.wire import Codec, Exchange, ExchangeOffset, LoginRewriter
from queuequake.trial.context import TrialContext
from queuequake.trial.triggers import REPLY, REQUEST, TriggerBus, TriggerEvent

_MAX_BUFFERED_BYTES = 1 << 20
_MAX_PENDING_REQUESTS = 10_000
_ABORTIVE_CLOSE = struct.pack("ii", 1, 0)


class TrafficObserver(Protocol):
    def observe_request(self, data: bytes) -> Callable[[bytes], object] | None:
        """Return the callback for the bytes that answer `data`, if they are of interest."""

    def on_request_parsed(self, connection: ProxyConnection, exchange: Exchange) -> None: ...

    def on_request_sent(self) -> None: ...

    def on_exchange(self, connection: ProxyConnection, exchange: Exchange, sent_at: float) -> None: ...


class LinkState:
    """What the connections of one link share."""

    def __init__(
        self,
        name: str,
        store_name: str,
        get_upstream_port: Callable[[], int],
        filters: Collection[str],
        observer: TrafficObserver | None,
    ) -> None:
        self.name = name
        self.store_name = store_name
        # Called for each connection, so that clients follow a failover. A fault may put a proxy in between.
        self.get_upstream_port = get_upstream_port
        self.filters = filters
        self.observer = observer
        self.connections: set[ProxyConnection] = set()
        self.partitions: list[str | None] = []  # the active ones, each with its filter text
        self.is_used = False
        self.database_indexes: set[int] = set()  # that its clients have selected
        self.is_client_frozen = False
        self.thaw_callbacks: list[Callable[[], object]] = []


class ExchangeTrigger(TriggerEvent):
    def __init__(
        self, kind: str, resume: Callable[[], object], connection: ProxyConnection, exchange: Exchange
    ) -> None:
        super().__init__(kind, connection.link.name if connection.link.observer else None, resume)
        self.connection = connection
        self.exchange = exchange


class _ProxySocket(asyncio.Protocol):
    """One of a connection's two sockets, with what it has received and not yet forwarded to its peer."""

    def __init__(self, connection: ProxyConnection, kind: str) -> None:
        self._connection = connection
        self._kind = kind  # of the bytes that it receives: REQUEST or REPLY
        self.peer: _ProxySocket
        self._transport: asyncio.Transport | None = None
        # Each chunk starts with the exchange that it would complete, if any.
        self._chunks: deque[tuple[bytes, Exchange | None]] = deque()
        self._buffered_bytes = 0
        self._is_reading_paused = False
        self._is_writing_paused = False
        self.is_held = False  # by a trigger
        self._is_at_eof = False
        self._is_lost = False
        self._has_forwarded_eof = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._fd: int = transport.get_extra_info("socket").fileno()
        self._connection.resume()

    def data_received(self, data: bytes) -> None:
        connection = self._connection
        connection.clock.acknowledge_data(self._fd)
        if connection.login:
            data = connection.rewrite_login(connection.login, self._kind, data)
        if data:
            self.forward_data(data)

    def has_trusted_peer(self) -> bool:
        if not self._transport or not (peer := self._transport.get_extra_info("peername")):
            return False
        return is_trusted_peer(peer, self._transport.get_extra_info("sockname"))

    def forward_data(self, data: bytes) -> None:
        connection, kind = self._connection, self._kind
        # Bytes that nothing can hold are forwarded first, so that the peer works while they are parsed.
        is_direct = not (self._chunks or connection.may_hold(kind))
        if is_direct and self._can_forward() and self._write_to_peer(data):
            connection.on_forwarded(kind, [exchange for _, exchange in connection.parse_data(kind, data)])
            return
        offsets = connection.parse_data(kind, data)
        if connection.is_half_open:
            return
        starts: list[tuple[int, Exchange | None]] = [(0, None), *offsets]
        ends = [*(offset for offset, _ in offsets), len(data)]
        spans = zip(starts, ends, strict=True)
        self._chunks.extend((data[start:end], exchange) for (start, exchange), end in spans)
        self._buffered_bytes += len(data)
        self.flush()

    def eof_received(self) -> bool:
        self._on_end()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._transport, self._is_lost = None, True
        self._on_end()

    def _on_end(self) -> None:
        self._is_at_eof = True
        self.flush()
        if self._kind == REQUEST and self._connection.is_half_open:
            self._connection.close()

    def pause_writing(self) -> None:
        self._is_writing_paused = True

    def resume_writing(self) -> None:
        self._is_writing_paused = False
        self.peer.flush()

    def _can_forward(self) -> bool:
        peer = self.peer
        is_blocked = peer._is_writing_paused or self.is_held or self._connection.is_partitioned
        return bool(peer._transport) and not is_blocked

    def flush(self) -> None:
        connection = self._connection
        if connection.is_half_open or connection.is_closed:
            return
        chunks: list[bytes] = []
        exchanges: list[Exchange] = []
        while self._chunks and self._can_forward():
            data, exchange = self._chunks.popleft()
            if exchange is not None:
                exchanges.append(exchange)
                self.is_held = connection.publish_exchange(self._kind, exchange, self._release)
                if self.is_held:
                    self._chunks.appendleft((data, None))
                    break
            chunks.append(data)
            self._buffered_bytes -= len(data)
        if chunks and self._write_to_peer(b"".join(chunks)):
            connection.on_forwarded(self._kind, exchanges)
        if self._is_at_eof and not self.is_held and not connection.is_partitioned:
            self._forward_eof()
        elif self._transport and self._is_reading_paused != (self._buffered_bytes > _MAX_BUFFERED_BYTES):
            self._is_reading_paused = not self._is_reading_paused
            (self._transport.pause_reading if self._is_reading_paused else self._transport.resume_reading)()

    def _forward_eof(self) -> None:
        connection, peer = self._connection, self.peer
        if peer._is_lost or (not self._chunks and peer._has_forwarded_eof):
            connection.close()
        elif self._chunks or not peer._transport:
            return
        elif self._is_lost:
            connection.close()
        elif not self._has_forwarded_eof and not peer._transport.is_closing():
            self._has_forwarded_eof = True
            peer._transport.write_eof()

    def _release(self) -> None:
        link = self._connection.link
        # A process that is frozen before a request has not sent it.
        if link.is_client_frozen:
            link.thaw_callbacks.append(self._release)
        else:
            self.is_held = False
            self.flush()

    def _write_to_peer(self, data: bytes) -> bool:
        """Return whether the peer was still connected."""
        if not (transport := self.peer._transport) or transport.is_closing():
            return False
        transport.write(data)
        return True

    def close(self, *, reset: bool = False) -> None:
        if not self._transport or self._transport.is_closing():
            return
        if reset:
            with suppress(OSError):
                raw_socket = self._transport.get_extra_info("socket")
                raw_socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _ABORTIVE_CLOSE)
            self._transport.abort()
        else:
            self._transport.close()


class ProxyConnection:
    def __init__(
        self, context: TrialContext, triggers: TriggerBus, link: LinkState, codec: Codec, number: int
    ) -> None:
        self._context = context
        self.clock = context.clock
        self._triggers = triggers
        self.link = link
        self.number = number
        self._codec = codec
        self.login: LoginRewriter | None = None  # until it is done
        self.client, self.server = _ProxySocket(self, REQUEST), _ProxySocket(self, REPLY)
        self.client.peer, self.server.peer = self.server, self.client
        self._sent_filters: set[str] = set()
        self.pending_requests: dict[Exchange, float] = {}  # with the time at which each was sent
        self.is_half_open = False
        self.is_closed = False
        self._is_connecting = False
        self._observe_reply: Callable[[bytes], object] | None = None

    def has_sent(self, filter_text: str | None) -> bool:
        return filter_text is None or filter_text in self._sent_filters

    @property
    def is_partitioned(self) -> bool:
        return bool(self.link.partitions) and any(map(self.has_sent, self.link.partitions))

    @property
    def is_forwarding(self) -> bool:
        return not (self.is_closed or self.is_half_open or self.is_partitioned)

    def may_hold(self, kind: str) -> bool:
        """Whether forwarding bytes of `kind` may depend on a trigger, or on their own text."""
        return bool(self.is_half_open or self.link.partitions or self._triggers.is_watched(kind))

    def publish_exchange(self, kind: str, exchange: Exchange, resume: Callable[[], object]) -> bool:
        """Return whether a trigger holds `exchange`."""
        triggers = self._triggers
        return triggers.is_watched(kind) and triggers.publish_event(
            ExchangeTrigger(kind, resume, self, exchange)
        )

    def rewrite_login(self, login: LoginRewriter, kind: str, data: bytes) -> bytes:
        """Return what to forward in place of `data`."""
        if kind == REQUEST:
            data = login.rewrite_requests(data)
        else:
            data, password_message = login.rewrite_replies(data)
            if password_message:
                # Any local user can connect to a loopback port.
                if not self.client.has_trusted_peer():
                    self.close(reset=True)
                    return b""
                self.client.forward_data(password_message)
        if login.is_done:
            self.link.database_indexes.add(login.database_index)
            self.login = None
        return data

    def parse_data(self, kind: str, data: bytes) -> list[ExchangeOffset]:
        if kind == REPLY:
            # Without a request it is a notification, which every listener gets.
            if self._observe_reply and self.pending_requests:
                self._observe_reply(data)
            return self._codec.feed_replies(data)
        if self.link.observer:
            self._observe_reply = self.link.observer.observe_request(data)
        offsets = self._codec.feed_requests(data)
        now = self.clock.now()
        for _, exchange in offsets:
            if len(self.pending_requests) < _MAX_PENDING_REQUESTS:
                self.pending_requests[exchange] = now
            if self.clock.virtual and self.link.observer:
                self.link.observer.on_request_parsed(self, exchange)
            for text in self.link.filters:
                if text in exchange.text.lower():
                    self._sent_filters.add(text)
        return offsets

    def on_forwarded(self, kind: str, exchanges: list[Exchange]) -> None:
        observer = self.link.observer
        if kind == REQUEST:
            self.link.is_used = True
            if observer:
                observer.on_request_sent()
            return
        for exchange in exchanges:
            if (sent_at := self.pending_requests.pop(exchange, None)) is not None and observer:
                observer.on_exchange(self, exchange, sent_at)

    def resume(self) -> None:
        """Forward whatever may be forwarded now."""
        if self.is_closed or self.is_half_open:
            self.server.close()
        elif not self._is_connecting and not self.is_partitioned:
            self._is_connecting = True
            self._context.start_task(self._connect_upstream())
        if self.clock.virtual and self.link.observer:
            for exchange in self.pending_requests:
                self.link.observer.on_request_parsed(self, exchange)
        self.client.flush()
        self.server.flush()

    async def _connect_upstream(self) -> None:
        try:
            await asyncio.get_running_loop().create_connection(
                lambda: self.server, "127.0.0.1", self.link.get_upstream_port()
            )
        except ConnectionError:
            if not self.is_half_open:
                self.close(reset=True)

    def make_half_open(self) -> None:
        self.is_half_open = True
        self.server.close()

    def drop_held_data(self) -> None:
        """Its process is dead, so what a trigger holds was never sent, and no reply will be read."""
        if self.client.is_held or self.server.is_held:
            self.is_half_open = True
            self.close()

    def close(self, *, reset: bool = False) -> None:
        # While a request hung, its worker may have been renewing a lease, which only now starts to expire.
        if self.pending_requests and not self.is_closed:
            self._context.invalidate_snapshot()
        self.is_closed = True
        self.link.connections.discard(self)
        self.client.close(reset=reset)
        self.server.close(reset=reset)
