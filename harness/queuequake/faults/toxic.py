"""`toxic`: one of Toxiproxy's toxics, on an actor's or a replica's links."""

from functools import cache, partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from queuequake.faults.toxiproxy import binary, toxics
from queuequake.scenario.model import Identifier
from queuequake.stores.store import Store, Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits, NeedsDependencies, NeedsSetup
lazy from queuequake.faults.toxiproxy.server import ToxiproxyServer
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.triggers import TriggerEvent


class ToxicOptions(Struct, frozen=True, kw_only=True):
    type: Identifier
    stream: Literal["downstream", "upstream"] = "downstream"
    attributes: dict[Identifier, str] = {}


class ToxicFault(Fault["list[Link]"], NeedsDependencies, NeedsSetup["list[Link]"]):
    name = "toxic"
    traits = FaultTraits(
        target_kinds=("links",),
        options_type=ToxicOptions,
        needs_duration=True,
        preload=("psutil", "toxiproxy", "queuequake.faults.toxiproxy.server"),
    )

    def validate(self, store: Store | None) -> None:
        self._toxic = toxics.parse_toxic(self.options.type, self.options.stream, self.options.attributes)

    def list_missing_dependencies(self) -> list[str]:
        return [] if binary.is_installed() else ["Toxiproxy"]

    def install_dependencies(self) -> None:
        self._executable = binary.install_binary()

    async def set_up(self, environment: FaultEnvironment, candidates: list[list[Link]]) -> None:
        await _get_router(environment).route_links(
            [link for links in candidates for link in links], self._executable
        )

    async def inject(
        self, environment: FaultEnvironment, target: list[Link], trigger: TriggerEvent | None
    ) -> Undo:
        router = _get_router(environment)
        ports = [router.proxy_ports[link] for link in target]
        return partial(router.server.remove_toxic, await router.server.add_toxic(self._toxic, ports), ports)


class _ToxiproxyRouter:
    """A trial's one Toxiproxy, between the links that a toxic may target and their stores."""

    server: ToxiproxyServer

    def __init__(self, environment: FaultEnvironment) -> None:
        self._environment = environment
        self._log = environment.context.get_log("toxiproxy")
        self.proxy_ports: dict[Link, int] = {}

    async def route_links(self, links: list[Link], executable: Path) -> None:
        proxy = self._environment.proxy
        if not self.proxy_ports:
            self.server = await ToxiproxyServer.start(executable, self._log)
            self.server.process.on_exit = self._handle_exit
        links = [link for link in links if link not in self.proxy_ports]
        # A Toxiproxy proxy's upstream is fixed, so a plain link behind it is what follows a failover.
        upstream_links = [await proxy.open_link(link.name, link.get_upstream_port) for link in links]
        ports = await self.server.open_proxies([link.port for link in upstream_links])
        for link, port in zip(links, ports, strict=True):
            self.proxy_ports[link] = port
            link.get_upstream_port = partial(self.proxy_ports.__getitem__, link)
            # A replica has connected already, and would bypass Toxiproxy.
            for connection in link.list_connections():
                connection.close(reset=True)
        if any(link in proxy.replica_links for link in links):
            # This waits until the replica has reconnected, which a producer that needs it would not.
            await self._environment.stores.make_durable()

    def _handle_exit(self, code: int) -> None:
        """Its links are now cut for good, which is no fault that the scenario asked for."""
        self._environment.context.abort_trial(f"Toxiproxy exited with status {code}", self._log)


_get_router = cache(_ToxiproxyRouter)
