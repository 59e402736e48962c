"""Logic shared by all stores: owning the servers, and applying faults to the primary."""

import shlex
from abc import abstractmethod
from contextlib import AsyncExitStack
from typing import ClassVar

from queuequake.errors import BadInput, Unavailable, unknown
from queuequake.platform.runtimes import RUNTIMES
from queuequake.platform.runtimes.server_runtime import LOOPBACK, LaunchConfig
from queuequake.stores.binaries import ServerBinaries, parse_version
from queuequake.stores.server import ServerProcess
from queuequake.stores.store import Store, StoreSpec, Undo


def get_store_address(port: int) -> tuple[str, int]:
    """The host and port to give an app, where port 0 stands for a store that the trial lacks."""
    # Several clients take port 0 for "the default port", where a developer's own server may listen.
    # TCP cannot connect to a broadcast address at all.
    return (LOOPBACK, port) if port else ("127.255.255.255", 1)


class PrimaryReplicaStore[Node: ServerProcess](Store):
    """`primary` is set by `open`, and so is `replica` if the topology has one."""

    primary: Node
    replica: Node | None = None
    binaries: ServerBinaries
    client_modules: ClassVar[tuple[str, ...]]  # the client libraries that the harness uses

    def __init__(self, spec: StoreSpec) -> None:
        super().__init__(spec)
        if spec.runtime not in RUNTIMES:
            raise BadInput(unknown("runtime", spec.runtime, RUNTIMES))
        self.runtime = RUNTIMES[spec.runtime]
        self.is_replicated = "replica" in spec.topology
        self.preload = (*self.client_modules, *self.runtime.preload)
        self._servers: list[ServerProcess] = []
        self._cleanup = AsyncExitStack()
        self._stopped_primaries: set[Node] = set()

    @abstractmethod
    def build_launch_config(self) -> LaunchConfig:
        """Return the primary's launch configuration."""

    def install_dependencies(self) -> None:
        self.runtime.install_dependencies(
            self.build_launch_config(), simulate_disk=self.spec.simulate_disk, replicated=self.is_replicated
        )

    def register_server[Server: ServerProcess](self, server: Server) -> Server:
        """Register `server` to be closed by `close`."""
        self._servers.append(server)
        self._cleanup.push_async_callback(server.close)
        return server

    def register_undo(self, undo: Undo) -> Undo:
        """Register `undo` to be called by `close` too, since a `forever` fault is never healed."""
        return self._cleanup.push_async_callback(undo)

    async def close(self) -> None:
        await self._cleanup.aclose()

    def get_client_command(self) -> str:
        return shlex.join(self.primary.runtime.get_client_command())

    def check_version(self, product: str, version: str) -> None:
        """An installed server or a named image may not be what `server:` asks for."""
        expected_version = parse_version(self.binaries.version)
        if self.spec.version and (
            product != self.binaries.display_name
            or parse_version(version)[: len(expected_version)] != expected_version
        ):
            raise Unavailable(
                f"the scenario asks for {self.binaries.display_name} {self.binaries.version}, "
                f"but the server is "
                f"{product} {version}; remove either `server:` or what overrides it "
                f"(`images:` or {self.binaries.override_variable})"
            )

    def check_disk_space(self) -> None:
        for server in self._servers:
            server.check_disk_space()

    async def sync_disks(self) -> None:
        for server in self._servers:
            if server.runtime.simulate_disk:
                await server.runtime.sync()

    async def stop(self) -> None:
        await self._mark_primary_down().stop()

    async def kill(self) -> None:
        await self._mark_primary_down().kill()

    async def cut_power(self) -> None:
        await self._mark_primary_down().cut_power()

    async def start(self) -> None:
        # The server that a fault took down may have been replaced as the primary since.
        replaced = self._stopped_primaries - {self.primary}
        self._stopped_primaries.clear()
        if replaced:
            # The replica has been promoted, so a later failover would kill a server that nobody uses.
            self.replica = None
        await self.primary.start()
        for server in replaced:
            await server.start()

    async def freeze(self) -> Undo:
        return await self.primary.freeze()

    async def slow_disk(self, delay: float) -> Undo:
        return await self.primary.slow_disk(delay)

    @property
    def delayed_fsync_count(self) -> int:
        return sum(server.runtime.delayed_fsync_count for server in self._servers)

    async def decommission_primary(self, server: Node) -> Node:
        """Kill `server` permanently, and return the replica to promote."""
        replica, self.replica = self.replica, None
        if replica is None:
            raise Unavailable(
                f"{self.name} has no replica left: a trial allows one failover, and Sentinel's own counts"
            )
        await server.decommission()
        return replica

    def _mark_primary_down(self) -> Node:
        self._stopped_primaries.add(self.primary)
        return self.primary
