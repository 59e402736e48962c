"""Each toxic acts on the traffic through a real Toxiproxy, in its own direction, until it is removed."""

import asyncio
import shutil
import signal
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import uvloop
from queuequake.errors import Unavailable
from queuequake.faults.toxiproxy import binary, server
from queuequake.faults.toxiproxy.toxics import ATTRIBUTES, Toxic, parse_toxic
from queuequake.platform.logs import ProcessLog
from toxiproxy import Toxiproxy  # noqa: F401 (loaded once, as before trials are forked)

MESSAGE = bytes(range(200))


@pytest.fixture(scope="module")
def program():
    if not (shutil.which(binary.PROGRAM) or shutil.which("go")):
        pytest.skip("needs toxiproxy-server, or Go to build it")
    return binary.install_binary()


class ProxiedLink:
    """Both ends of connections through a proxy."""

    def __init__(self, toxiproxy, port, accepted):
        self.toxiproxy, self.port, self._accepted = toxiproxy, port, accepted
        self.writers = []

    async def connect(self, stream):
        """The writer and the reader of that direction."""
        client = await asyncio.open_connection("127.0.0.1", self.port)
        store = await self._accepted.get()
        self.writers += [client[1], store[1]]
        return (client[1], store[0]) if stream == "upstream" else (store[1], client[0])


@asynccontextmanager
async def open_link(program, tmp_path):
    accepted = asyncio.Queue()
    store = await asyncio.start_server(lambda *streams: accepted.put_nowait(streams), "127.0.0.1", 0)
    toxiproxy = await server.ToxiproxyServer.start(program, ProcessLog(tmp_path / "log"))
    link = ProxiedLink(toxiproxy, 0, accepted)
    try:
        async with asyncio.timeout(60):
            [link.port] = await toxiproxy.open_proxies([store.sockets[0].getsockname()[1]])
            yield link
    finally:
        await toxiproxy.process.kill()
        for writer in link.writers:
            writer.close()
        store.close()


async def transfer_message(writer, reader, *, close_after):
    """Send the message. Return what arrives before the end, and the seconds that this took."""
    start_time = time.monotonic()
    writer.write(MESSAGE)
    if close_after:
        writer.write_eof()
    received = b""
    with suppress(ConnectionResetError):
        while (close_after or received != MESSAGE) and (data := await reader.read(9999)):
            received += data
    return received, time.monotonic() - start_time


# The attributes, the expected bytes, and the minimum duration if the toxic has one.
EFFECTS = {
    "latency": ({"latency": "300ms", "jitter": "100ms"}, MESSAGE, 0.2),
    "bandwidth": ({"rate": "1"}, MESSAGE, 0.19),
    "slicer": ({"average_size": "25", "delay": "30ms"}, MESSAGE, 0.2),
    "slow_close": ({"delay": "200ms"}, MESSAGE, 0.2),
    "timeout": ({"timeout": "500ms"}, b"", None),
    "reset_peer": ({}, b"", None),
    "limit_data": ({"bytes": "70"}, MESSAGE[:70], None),
    "packet_loss": ({"loss_rate": "1"}, b"", None),
}


@pytest.mark.parametrize(
    ("stream", "opposite_stream"), [("upstream", "downstream"), ("downstream", "upstream")]
)
@pytest.mark.parametrize("kind", ATTRIBUTES)
def test_a_toxic_acts_on_the_traffic(program, tmp_path, kind, stream, opposite_stream):
    attributes, expected, min_seconds = EFFECTS[kind]

    async def check():
        async with open_link(program, tmp_path) as link:
            streams = await link.connect(stream)
            name = await link.toxiproxy.add_toxic(parse_toxic(kind, stream, attributes), [link.port])
            received, elapsed = await transfer_message(
                *streams, close_after=kind in ("slow_close", "packet_loss")
            )
            assert received == expected
            if min_seconds is not None:
                assert elapsed >= min_seconds
            if kind in ("limit_data", "packet_loss", "reset_peer"):
                assert (await transfer_message(*await link.connect(opposite_stream), close_after=False))[
                    0
                ] == MESSAGE
            await link.toxiproxy.remove_toxic(name, [link.port])
            assert (await transfer_message(*await link.connect(stream), close_after=True))[0] == MESSAGE

    uvloop.run(check())


@pytest.mark.parametrize(
    "toxic", [Toxic("latency", "upstream", {"latancy": 5}), Toxic("new", "upstream", {})]
)
def test_a_rejected_toxic_raises_unavailable(program, tmp_path, toxic):
    async def check():
        async with open_link(program, tmp_path) as link:
            with pytest.raises(Unavailable, match="could not add"):
                await link.toxiproxy.add_toxic(toxic, [link.port])

    uvloop.run(check())


def test_a_hung_server_raises_unavailable(program, tmp_path, monkeypatch):
    async def check():
        async with open_link(program, tmp_path) as link:
            monkeypatch.setattr(server, "REQUEST_TIMEOUT", 0.2)
            link.toxiproxy.process.send_signal(signal.SIGSTOP)
            with pytest.raises(Unavailable, match="no answer"):
                await link.toxiproxy.remove_toxic("any", [link.port])

    uvloop.run(check())


def test_a_program_that_does_not_listen_is_reported(tmp_path):
    with pytest.raises(Unavailable, match="did not start"):
        uvloop.run(server.ToxiproxyServer.start(Path("/bin/false"), ProcessLog(tmp_path / "log")))
