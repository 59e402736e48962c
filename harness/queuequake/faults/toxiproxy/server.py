"""A running Toxiproxy, driven through toxiproxy-python."""

import asyncio
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

lazy import psutil
lazy import toxiproxy  # type: ignore[import-untyped]

from queuequake.errors import Unavailable
from queuequake.faults.toxiproxy.toxics import Toxic
from queuequake.platform.logs import ProcessLog
from queuequake.platform.processes import Process

REQUEST_TIMEOUT = 30.0
_LOOPBACK = "127.0.0.1"


class ToxiproxyServer:
    """A Toxiproxy process. Each proxy is identified by its listening port."""

    def __init__(self, process: Process, port: int) -> None:
        self.process = process
        self._port = port
        self._names = map(str, itertools.count(1))

    @classmethod
    async def start(cls, program: Path, log: ProcessLog) -> Self:
        process = Process([str(program), "-host", _LOOPBACK, "-port", "0"], env={}, output=log.write)
        deadline = asyncio.get_running_loop().time() + REQUEST_TIMEOUT
        # The server reports neither its readiness nor its port, so its sockets are polled.
        while process.is_alive and asyncio.get_running_loop().time() < deadline:
            # Until it has logged its start, it may be a fork that still holds our own listeners.
            for socket in psutil.Process(process.pid).net_connections("tcp4") if log.get_tail() else ():
                if socket.status == psutil.CONN_LISTEN:
                    return cls(process, socket.laddr.port)
            await asyncio.sleep(0.003)
        await process.kill()
        raise Unavailable(f"{program} did not start as a Toxiproxy server: {log.get_tail(3)}")

    async def open_proxies(self, upstreams: Sequence[int]) -> list[int]:
        """Create a proxy to each loopback port in `upstreams`, and return the listening ports."""
        named_upstreams = [(next(self._names), port) for port in upstreams]

        def create_proxies(client: Any) -> list[int]:
            return [
                _get_listen_port(client.create(f"{_LOOPBACK}:{port}", name)) for name, port in named_upstreams
            ]

        return await self._run_request("open a proxy", create_proxies)

    async def add_toxic(self, toxic: Toxic, proxies: Sequence[int]) -> str:
        """Add `toxic` to `proxies`, and return its name."""
        name = f"{toxic.type}-{next(self._names)}"

        def add_to_proxies(client: Any) -> None:
            for proxy in _find_proxies(client, proxies):
                proxy.add_toxic(name=name, type=toxic.type, stream=toxic.stream, attributes=toxic.attributes)
                # The client ignores some errors, and the server any attribute that it does not know.
                added = proxy.get_toxic(name)
                if not added or not toxic.attributes.items() <= added.attributes.items():
                    raise ValueError(f"it reads back as {added and added.attributes}")

        await self._run_request(f"add the {toxic.type} toxic", add_to_proxies)
        return name

    async def remove_toxic(self, name: str, proxies: Sequence[int]) -> None:
        def remove_from_proxies(client: Any) -> None:
            for proxy in _find_proxies(client, proxies):
                proxy.destroy_toxic(name)
                if proxy.get_toxic(name):
                    raise ValueError("the toxic still exists")

        await self._run_request("remove a toxic", remove_from_proxies)

    async def _run_request[T](self, action: str, request: Callable[[Any], T]) -> T:
        """Run `request` in a child, since the client blocks with no timeout and would stall the proxies."""

        def send_request() -> None:
            client = toxiproxy.Toxiproxy()
            client.update_api_consumer(_LOOPBACK, self._port)
            print(json.dumps(request(client)))

        stdout, stderr = bytearray(), bytearray()
        child = Process(send_request, env={}, stdout=stdout.extend, output=stderr.extend)
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT):
                if not await child.wait():
                    result: T = json.loads(stdout)
                    return result
            reason = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        except TimeoutError:
            reason = f"no answer in {REQUEST_TIMEOUT:g}s"
        finally:
            await child.kill()
        raise Unavailable(f"Toxiproxy could not {action} ({reason}). Use version 2.13.0 or later")


def _get_listen_port(proxy: Any) -> int:
    return int(proxy.listen.rpartition(":")[2])


def _find_proxies(client: Any, ports: Sequence[int]) -> list[Any]:
    proxies = {_get_listen_port(proxy): proxy for proxy in client.proxies().values()}
    return [proxies[port] for port in ports]
