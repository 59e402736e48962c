"""A real Sentinel, which alone decides which server is the primary."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from queuequake.errors import BadInput, unknown
from queuequake.platform.runtimes.process import ProcessRuntime
from queuequake.platform.runtimes.server_runtime import LOOPBACK, DataFile, ProcessSpec
from queuequake.scenario.model import Settings
from queuequake.stores.binaries import ServerBinaries
from queuequake.stores.redis.launch_config import RedisLaunchConfig
from queuequake.stores.redis.node import RedisConnection, parse_pairs
from queuequake.stores.server import ServerProcess
from queuequake.stores.store import StoreContext

# Sentinel's own defaults are 30s and 3 minutes, far longer than a trial.
_DEFAULTS = {"down-after-milliseconds": "1000", "failover-timeout": "5000"}
_OPTIONS = (*_DEFAULTS, "parallel-syncs", "master-reboot-down-after-period")


def parse_sentinel_options(settings: Settings) -> dict[str, str]:
    """Raises BadInput."""
    options = dict(_DEFAULTS)
    for name, value in settings.items():
        if name not in _OPTIONS:
            raise BadInput(f"topology.sentinel: {unknown('setting', name, _OPTIONS)}")
        # Sentinel would read `2s` as 2.
        if not (isinstance(value, str) and value.isascii() and value.isdecimal()):
            raise BadInput(f"topology.sentinel.{name} must be a whole number, with no unit")
        options[name] = value
    return options


@dataclass(frozen=True)
class _SentinelLaunchConfig(RedisLaunchConfig):
    lines: list[str]

    def get_initial_files(self) -> Iterable[DataFile]:
        return [("sentinel.conf", "\n".join([*self.lines, ""]).encode())]

    def build_process_spec(self, port: int) -> ProcessSpec:
        program, *rest = super().build_process_spec(port).argv
        return ProcessSpec(argv=[program, "sentinel.conf", *rest, "--sentinel"])


class Sentinel(ServerProcess):
    ready_line = "+monitor"

    def __init__(
        self,
        binaries: ServerBinaries,
        options: dict[str, str],
        context: StoreContext,
        primary_port: int,
        on_failover: Callable[[int], object],
    ) -> None:
        """`on_failover` is called with the port of each new primary."""
        self._group = f"queuequake-{os.urandom(4).hex()}"
        self._options = options
        self._on_failover = on_failover
        lines = [f"sentinel monitor {self._group} {LOOPBACK} {primary_port} 1"]
        lines += [f"sentinel {name} {self._group} {value}" for name, value in options.items()]
        launch_config = _SentinelLaunchConfig(binaries, [], None, lines)
        super().__init__(
            "sentinel",
            ProcessRuntime,
            launch_config,
            context,
            is_user_configured=options != _DEFAULTS,
            simulate_disk=False,
        )
        self._connection = RedisConnection(self.name, self.port)

    async def check_health(self) -> None:
        await self.read_settings()

    async def has_discovered_replica(self) -> bool:
        replicas = map(
            parse_pairs, await self._connection.execute_command("SENTINEL", "REPLICAS", self._group)
        )
        return any(replica.get("master-link-status") == "ok" for replica in replicas)

    async def read_settings(self) -> dict[str, str]:
        state = parse_pairs(await self._connection.execute_command("SENTINEL", "MASTER", self._group))
        return {name: state.get(name, value) for name, value in self._options.items()}

    def handle_log_line(self, line: str) -> None:
        if f"+switch-master {self._group} " in line:
            self._on_failover(int(line.split()[-1]))

    async def disconnect(self) -> None:
        await self._connection.close()
