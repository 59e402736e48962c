"""The sink's HTTP server."""

import asyncio
import itertools
from collections import deque
from contextlib import suppress
from urllib.parse import parse_qsl, unquote

import httptools

from queuequake import limits
from queuequake.platform.secrets import mask_secrets
from queuequake.trial.context import TrialContext
from queuequake.trial.sink.calls import CallConnection, Caller, CallingActor
from queuequake.trial.sink.deliveries import DeliveryHandler


class SinkServer:
    def __init__(self, context: TrialContext, deliveries: DeliveryHandler, token_prefix: str) -> None:
        self._context = context
        self.deliveries = deliveries
        self.callers: dict[str, Caller] = {}  # by the token in their URL
        self.current_callers: dict[str, Caller] = {}  # by the name of an actor or a command
        self.connections: set[CallConnection] = set()
        self._tokens = (f"{token_prefix}.{number}" for number in itertools.count(1))
        self.port = 0

    async def open(self) -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: SinkConnection(self._context, self), "127.0.0.1", 0, backlog=1024
        )
        self.port = server.sockets[0].getsockname()[1]

    def register_caller(self, name: str, actor: CallingActor | None) -> str:
        """Return the sink's URL for a new process of the actor or command `name`."""
        self.callers[token := next(self._tokens)] = self.current_callers[name] = Caller(actor)
        return f"http://127.0.0.1:{self.port}/{token}"

    def disconnect_actor(self, actor: CallingActor) -> None:
        """The actor's process has died, so none of its calls goes any further."""
        for caller in self.callers.values():
            caller.is_dead |= caller.actor is actor
        for connection in list(self.connections):
            if connection.caller and connection.caller.is_dead:
                connection.abort()


class SinkConnection(CallConnection):
    """Its requests are served in order."""

    def __init__(self, context: TrialContext, server: SinkServer) -> None:
        self._context = context
        self._server = server
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._request_size = 0
        self._requests: deque[tuple[bytes, str, bool]] = deque()  # method, URL, keep-alive
        self._task: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        if self._task:
            self._task.cancel()

    def pause_writing(self) -> None:
        # Only a caller that sends without ever reading can fill the buffer with these short replies.
        self.abort()

    def data_received(self, data: bytes) -> None:
        self._context.clock.acknowledge_data(self.fd)
        self._request_size += len(data)
        if self._request_size > limits.SINK_REQUEST_BYTES:
            self._reject_request(413, f"a request is over the limit of {limits.SINK_REQUEST_BYTES >> 10} KiB")
            return
        try:
            # Some clients offer HTTP/2, and carry on when the offer is ignored.
            with suppress(httptools.HttpParserUpgrade):
                self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._reject_request(400, "a request is not HTTP")
        if self._requests and not self._task:
            task = self._context.start_task(self._serve_requests(), eager=True)
            self._task = None if task.done() else task

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_message_complete(self) -> None:
        url, self._url = self._url.decode(errors="replace"), b""
        self._requests.append((self._parser.get_method(), url, self._parser.should_keep_alive()))

    async def _serve_requests(self) -> None:
        while self._requests:
            method, url, keep_alive = self._requests.popleft()
            self._request_size = 0
            self._send_reply(await self._route_request(method, url), keep_alive=keep_alive)
        self._task = None

    async def _route_request(self, method: bytes, url: str) -> int:
        path, _, query = url.partition("?")
        token, *segments = [unquote(part)[: limits.NAME_CHARACTERS] for part in path.split("/") if part] or [
            ""
        ]
        self.caller, deliveries = self._server.callers.get(token), self._server.deliveries
        match segments:
            case ["effect", name] if self.caller and method == b"POST":
                parameters = dict(parse_qsl(query)) if query else {}
                # The names matter only to a scenario that lists them.
                effect, effects = None, deliveries.effects
                if deliveries.ticks.is_tick(name, named_effect := parameters.get("effect", "").lower()):
                    effect = named_effect
                elif effects:
                    names = [each for each in effects if effects[each].is_called]
                    if (effect := parameters.get("effect", next(iter(names), "")).lower()) not in names:
                        self._write_log(f"{mask_secrets(url)[:200]} names no `{{}}` effect of app.effects")
                        return 404
                key = parameters.get("as", "")[: limits.NAME_CHARACTERS] or None
                scoped_key = f"{effect}/{key}" if effect and key else key
                return await deliveries.handle_effect(self, self.caller, name, effect, scoped_key)
            case ["point", point, name] if self.caller and method == b"POST":
                return await deliveries.handle_point(self, self.caller, point.lower(), name)
        self._write_log(
            f"{method.decode()} {mask_secrets(url)[:200]} is not "
            "POST $QUEUEQUAKE_SINK/effect/KEY or /point/NAME/KEY"
        )
        return 404 if method == b"POST" else 405

    def _reject_request(self, status: int, reason: str) -> None:
        self._write_log(reason)
        self._requests.clear()
        self._send_reply(status, keep_alive=False)

    def _write_log(self, line: str) -> None:
        self._context.get_log("sink").write(f"{line}\n".encode())

    def _send_reply(self, status: int, *, keep_alive: bool) -> None:
        if self._transport.is_closing():
            return
        header = b"" if keep_alive else b"Connection: close\r\n"
        phrase = b"OK" if status == 200 else b"Refused"
        self._transport.write(b"HTTP/1.1 %d %b\r\nContent-Length: 0\r\n%b\r\n" % (status, phrase, header))
        if not keep_alive:
            self._transport.close()
