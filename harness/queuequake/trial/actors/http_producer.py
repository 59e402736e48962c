"""A producer that is the app's own web process. Each job is one HTTP request to it."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from urllib.parse import quote, urlencode

import h11

from queuequake.platform.processes import Process
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import REQUEST_PLACEHOLDER, RequestSpec
from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.actors.actor import ActorServices
from queuequake.trial.actors.producer import Producer
from queuequake.trial.clock import TrialClock
from queuequake.trial.http import MessageTooLargeError, find_ref, read_message
from queuequake.trial.jobs.registry import EnqueueAnswer, TrackedJob

_MIN_CONNECT_INTERVAL = 0.02
_MAX_QUOTED_BYTES = 300
_PLACEHOLDER_VALUE = re.compile(f'"{REQUEST_PLACEHOLDER.pattern}"')


def build_request(spec: RequestSpec, port: int, values: dict[str, object]) -> tuple[h11.Request, bytes]:
    """Fill in each placeholder, such as `{key}`, escaped for where it stands."""

    def fill_text(text: str, escape: Callable[[str], str] = str) -> str:
        return REQUEST_PLACEHOLDER.sub(lambda match: escape(str(values.get(match[1], ""))), text)

    headers, body = {"host": f"localhost:{port}", "accept": "application/json, */*"}, ""
    if spec.json is not None:
        headers["content-type"] = "application/json"
        # A placeholder that is a whole string keeps its type, so that `"{delay}"` is a number or null.
        parts = _PLACEHOLDER_VALUE.split(spec.json)
        body = "".join(
            json.dumps(values.get(part))
            if index % 2
            else fill_text(part, lambda text: json.dumps(text)[1:-1])
            for index, part in enumerate(parts)
        )
    elif spec.form is not None:
        headers["content-type"] = "application/x-www-form-urlencoded"
        body = urlencode({name: fill_text(value) for name, value in spec.form.items()})
    escape_url = partial(quote, safe="")
    headers |= {name.lower(): fill_text(value, escape_url).strip() for name, value in spec.headers.items()}
    headers |= {"content-length": str(len(body.encode())), "connection": "close"}
    target = quote(fill_text(spec.path, escape_url), safe="%/?&=:@!$'()*+,;[]")
    encoded_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    return h11.Request(method=spec.method, target=target, headers=encoded_headers), body.encode()


class _ReplyProtocol(asyncio.StreamReaderProtocol):
    def __init__(self, reader: asyncio.StreamReader, clock: TrialClock) -> None:
        super().__init__(reader)
        self._clock = clock

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._fd = transport.get_extra_info("socket").fileno()

    def data_received(self, data: bytes) -> None:
        self._clock.acknowledge_data(self._fd)
        super().data_received(data)


class HttpProducer(Producer):
    def __init__(self, services: ActorServices, spec: ActorSpec) -> None:
        super().__init__(services, spec)
        assert spec.request
        self._request = spec.request
        self._is_connecting = False

    @property
    def is_starting(self) -> bool:
        return self._is_connecting and not self.is_frozen

    def describe_silence(self) -> str:
        if self._is_connecting:
            return f"did not listen on $PORT ({self.listen_port}) of localhost"
        return f"did not reply to {self._request.method} {self._request.path}"

    def _send_job(self, job: TrackedJob) -> None:
        assert self.process
        self._is_connecting = True
        self._context.start_task(self._run_request(job, self.process))

    async def _run_request(self, job: TrackedJob, process: Process) -> None:
        assert self.listen_port
        reader, http = asyncio.StreamReader(), h11.Connection(h11.CLIENT)
        transport = await self._connect(process, reader)
        self._is_connecting = False
        if not transport:
            return self._close_enqueue(job, "fail", None)
        values = {"key": job.key, **(job.batch.producer_options if job.batch else {})}
        head, body = build_request(self._request, self.listen_port, values)
        try:
            with closing(transport):
                transport.write(http.send(head) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))
                response, body = await read_message(h11.Response, http, reader, transport.write)
        except (ConnectionError, h11.RemoteProtocolError, MessageTooLargeError) as error:
            self.last_answer = f"no complete HTTP response ({error})"
            return self._close_enqueue(job, None, None)
        return self._handle_response(job, response.status_code, body)

    async def _connect(self, process: Process, reader: asyncio.StreamReader) -> asyncio.Transport | None:
        """Return None if `process` exits before it listens."""
        assert self.listen_port
        clock, loop = self._context.clock, asyncio.get_running_loop()
        started_at = clock.now()
        while process.is_alive:
            for host in ("127.0.0.1", "::1"):
                with suppress(OSError):
                    create_protocol = partial(_ReplyProtocol, reader, clock)
                    return (await loop.create_connection(create_protocol, host, self.listen_port))[0]
            # No event reports that another process listens.
            interval = max(_MIN_CONNECT_INTERVAL, (clock.now() - started_at) / 16)
            await clock.wait_until(lambda: not process.is_alive, interval)
        return None

    def _handle_response(self, job: TrackedJob, status: int, body: bytes) -> None:
        answers: dict[int, EnqueueAnswer] = {2: "ok", 4: "fail"}
        answer, ref_path, ref = answers.get(status // 100, "unknown"), self._request.ref, None
        excerpt = mask_secrets(body[: 4 * _MAX_QUOTED_BYTES].decode(errors="replace"))[:_MAX_QUOTED_BYTES]
        self.last_answer = f"HTTP {status}: {excerpt!r}"
        if answer == "ok" and ref_path:
            ref = find_ref(body, ref_path)
            if not ref or len(ref.split()) > 1:
                self._context.abort_trial(
                    f"the reply of {self.name} has no id at app.request.ref={ref_path}: {self.last_answer}"
                )
        self._close_enqueue(job, answer, ref)
