"""A loopback port that forwards to a store."""

import asyncio
import itertools
from collections.abc import Callable, Collection

from queuequake.stores.store import Store
from queuequake.stores.wire import Codec, Exchange, ExchangeOffset, LoginRewriter
from queuequake.trial.context import TrialContext
from queuequake.trial.proxy.connection import LinkState, ProxyConnection, TrafficObserver
from queuequake.trial.triggers import TriggerBus


class Link(LinkState):
    def __init__(
        self,
        proxy: Proxy,
        name: str,
        get_upstream_port: Callable[[], int],
        store_name: str,
        create_codec: Callable[[], Codec],
        observer: TrafficObserver | None,
    ) -> None:
        super().__init__(name, store_name, get_upstream_port, proxy.filters, observer)
        self._proxy = proxy
        self._create_codec = create_codec
        self.port = 0

    def accept_connection(self, login: LoginRewriter | None = None) -> asyncio.Protocol:
        proxy = self._proxy
        number = next(proxy.connection_numbers)
        connection = ProxyConnection(proxy.context, proxy.triggers, self, self._create_codec(), number)
        connection.login = login
        if not login:
            self.database_indexes.add(0)
        self.connections.add(connection)
        return connection.client

    async def open_port(self, create_login: Callable[[], LoginRewriter | None] = lambda: None) -> int:
        """Listen on a new loopback port, and return it."""
        server = await asyncio.get_running_loop().create_server(
            lambda: self.accept_connection(create_login()), "127.0.0.1", 0, backlog=1024
        )
        return int(server.sockets[0].getsockname()[1])

    def list_connections(self, filter_text: str | None = None) -> list[ProxyConnection]:
        return [connection for connection in self.connections if connection.has_sent(filter_text)]

    def resume_connections(self) -> None:
        for connection in self.list_connections():
            connection.resume()

    def thaw_client(self) -> None:
        self.is_client_frozen = False
        callbacks, self.thaw_callbacks = self.thaw_callbacks, []
        for callback in callbacks:
            callback()


class Proxy:
    """Opens links. `filters` are the texts by which the case's faults select connections."""

    def __init__(self, context: TrialContext, triggers: TriggerBus, filters: Collection[str]) -> None:
        self.context = context
        self.triggers = triggers
        self.filters = filters
        self.connection_numbers = itertools.count(1)
        self.replica_links: list[Link] = []

    async def open_link(
        self,
        name: str,
        get_upstream_port: Callable[[], int],
        *,
        store_name: str = "",
        create_codec: Callable[[], Codec] | None = None,
        observer: TrafficObserver | None = None,
    ) -> Link:
        link = Link(self, name, get_upstream_port, store_name, create_codec or _StreamCodec, observer)
        link.port = await link.open_port()
        return link

    async def open_command_port(self, store: Store) -> int:
        """Return a port for the redirected connections of commands, which no fault or trigger reaches."""
        link = Link(self, "commands", lambda: store.port, store.name, _SilentCodec, None)
        return await link.open_port(lambda: store.create_login_rewriter(reserved=True))

    async def open_replica_link(self, name: str, get_upstream_port: Callable[[], int]) -> int:
        self.replica_links.append(link := await self.open_link(name, get_upstream_port))
        return link.port


class _StreamChunk(Exchange):
    text = shape = "replication stream"


class _SilentCodec(Codec):
    def feed_requests(self, data: bytes) -> list[ExchangeOffset]:
        return []

    def feed_replies(self, data: bytes) -> list[ExchangeOffset]:
        return []


class _StreamCodec(_SilentCodec):
    """For a replica's link, which has no requests and replies: whatever the primary sends is a reply."""

    def feed_replies(self, data: bytes) -> list[ExchangeOffset]:
        chunk = _StreamChunk()
        chunk.reply = "value"
        return [(0, chunk)]
