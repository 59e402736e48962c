"""The stand-in for an HTTP API."""

import asyncio
import zlib
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote, unquote_plus, urlsplit

import h11

from queuequake import limits
from queuequake.scenario.effect_sources import HttpSource, parse_http_source
from queuequake.trial.http import MessageTooLargeError, find_ref, read_message
from queuequake.trial.providers.provider import Provider
from queuequake.trial.sink.calls import CallConnection, Caller
from queuequake.trial.sink.deliveries import OK

_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_ERROR_BODY = '{"error": {"message": "injected by queuequake"}}'


class HttpProviderConnection(CallConnection):
    caller: Caller

    def __init__(self, provider: Provider, caller: Caller) -> None:
        self._provider = provider
        self.caller = caller
        self._sources = {name: parse_http_source(spec.http or "") for name, spec in provider.effects.items()}
        self._reader = asyncio.StreamReader()
        self._http = h11.Connection(h11.SERVER)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._reader.set_transport(transport)
        self._provider.sink.connections.add(self)
        self._task = self._provider.context.start_task(self._serve_requests())

    def data_received(self, data: bytes) -> None:
        self._provider.context.clock.acknowledge_data(self.fd)
        self._reader.feed_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._provider.sink.connections.discard(self)
        self._reader.feed_eof()
        self._task.cancel()

    async def _serve_requests(self) -> None:
        http, write = self._http, self._transport.write
        try:
            while True:
                request, body = await read_message(h11.Request, http, self._reader, write)
                status, reply = await self._handle_request(request, body)
                if self._transport.is_closing():
                    return
                data = b"" if request.method == b"HEAD" else reply.encode()
                headers = [("Content-Type", "application/json"), ("Content-Length", str(len(data)))]
                head = h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers)
                write(http.send(head) + http.send(h11.Data(data)) + http.send(h11.EndOfMessage()))
                if http.our_state is not h11.DONE:
                    return
                http.start_next_cycle()
        except ConnectionError:
            pass
        except (h11.RemoteProtocolError, MessageTooLargeError) as error:
            # A process that is killed leaves half a request.
            if not self.is_disconnected:
                self._provider.abort_trial(self.caller, "HTTP/1.1", error)
        finally:
            self._transport.close()

    async def _handle_request(self, request: h11.Request, body: bytes) -> tuple[int, str]:
        provider, method = self._provider, request.method.decode()
        headers = {name.decode(): value.decode(errors="replace") for name, value in request.headers}
        if headers.get("content-encoding") in ("gzip", "deflate"):
            with suppress(zlib.error):
                body = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(body, limits.MESSAGE_BYTES)
        target, content = request.target.decode(errors="replace"), body.decode(errors="replace")
        path = unquote(urlsplit(target).path)
        text = "\n".join((unquote(target), *headers.values(), content, unquote_plus(content)))
        cause = None
        for name, spec in provider.effects.items():
            if (
                not (match := self._sources[name].match_request(method, path))
                or (spec.match or "") not in text
            ):
                continue
            ref = match.groupdict().get("ref") or (find_ref(body, spec.ref) if spec.ref else None)
            if not (job_names := provider.list_job_names(text, ref, name)):
                cause = f"holds no job's key{f', and nothing at ref={spec.ref}' if spec.ref else ''}"
                continue
            idempotency_key = headers.get(spec.idempotency_header.lower())
            status = await provider.deliver_jobs(self, job_names, name, idempotency_key)
            return (spec.status, spec.reply or "{}") if status == OK else (status, _ERROR_BODY)
        source: HttpSource = next(iter(self._sources.values()))
        description = f"{method} {source.origin}{path}"
        provider.record_unmatched(
            self.caller, description, cause or "is no effect under app.effects", content
        )
        if cause:
            provider.reject_unidentified(self.caller, description, cause)
        return OK, "{}"
