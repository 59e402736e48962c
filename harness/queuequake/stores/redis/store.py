"""Redis as a trial's store: a primary, and perhaps a replica and a Sentinel."""

import shlex
from collections.abc import Collection, Mapping
from typing import ClassVar

from queuequake.errors import Unavailable
from queuequake.history.store_settings import SettingRisk
from queuequake.stores.config_files import omit_include
from queuequake.stores.primary_replica import PrimaryReplicaStore, get_store_address
from queuequake.stores.redis.config_file import load_included_settings
from queuequake.stores.redis.data import find_keys, measure_stream_length
from queuequake.stores.redis.filler import MemoryFiller
from queuequake.stores.redis.launch_config import RedisLaunchConfig, build_arguments, resolve_redis_binaries
from queuequake.stores.redis.node import RedisConnection, RedisNode
from queuequake.stores.redis.sentinel import Sentinel, parse_sentinel_options
from queuequake.stores.settings import get_setting_values
from queuequake.stores.store import HasMemoryLimit, StoreContext, StoreSpec, Undo
from queuequake.stores.wire import Codec, LoginRewriter
lazy from queuequake.stores.redis.codec import RedisCodec
lazy from queuequake.stores.redis.login import RedisLoginRewriter

_URL_VARIABLES = """REDIS_URL REDIS_URI REDIS_DSN REDIS_TLS_URL REDIS_PRIVATE_URL REDIS_PUBLIC_URL
    REDIS_CACHE_URL REDISCLOUD_URL REDISTOGO_URL VALKEY_URL KV_URL BROKER_URL CELERY_BROKER CELERY_BROKER_URL
    RQ_REDIS_URL DRAMATIQ_BROKER_URL HUEY_REDIS_URL SIDEKIQ_REDIS_URL"""
_DURABILITY_SETTINGS = (
    "appendonly",
    "appendfsync",
    "no-appendfsync-on-rewrite",
    "save",
    "maxmemory",
    "maxmemory-policy",
)
# By default a primary waits five seconds for more replicas before it syncs the first.
_REPLICATION_SETTINGS = {"repl-diskless-sync-delay": "0"}
# With other values, the server's cron does something that clients wait for, or runs at another rate.
_CRON_DEFAULTS = {"hz": "10", "timeout": "0", "notify-keyspace-events": "''"}


class RedisStore(PrimaryReplicaStore[RedisNode], HasMemoryLimit):
    name = "redis"
    default_port = 6379
    topology_components = ("replica", "sentinel")
    metric_units: ClassVar[dict[str, str]] = {
        "connections": "",
        "refused_connections": "",
        "stream_length": "",
        "evicted_keys": "",
        "used_memory": "bytes",
    }
    client_modules = ("redis.asyncio", "queuequake.stores.redis.codec")
    exec_key = "command"

    _sentinel: Sentinel | None = None

    def __init__(self, spec: StoreSpec) -> None:
        super().__init__(spec)
        self.binaries = resolve_redis_binaries(spec.version)
        self.is_replicated = bool(spec.topology)
        included, self.setting_changes = load_included_settings(spec)
        self._settings = {
            **(_REPLICATION_SETTINGS if self.is_replicated else {}),
            **included,
            **omit_include(spec.settings),
        }
        # Replication and Sentinel count the ticks of the server's cron.
        self.tolerates_timer_slack = not spec.topology and all(
            get_setting_values(self._settings.get(name, default)) == [default]
            for name, default in _CRON_DEFAULTS.items()
        )
        self._arguments = build_arguments("redis", self._settings)
        self._replica_settings = spec.topology.get("replica", {})
        self._replica_arguments = build_arguments("topology.replica", self._settings | self._replica_settings)
        self._sentinel_options = parse_sentinel_options(spec.topology.get("sentinel", {}))

    @classmethod
    def build_environment(
        cls, port: int, *, reserved: bool = False, database_index: int = 0
    ) -> dict[str, str]:
        host, port = get_store_address(port)
        return {
            **dict.fromkeys(_URL_VARIABLES.split(), f"redis://{host}:{port}/{database_index}"),
            **dict.fromkeys(("REDIS_HOST", "REDISHOST", "VALKEY_HOST"), host),
            **dict.fromkeys(("REDIS_PORT", "REDISPORT", "VALKEY_PORT"), str(port)),
            **dict.fromkeys(("REDIS_USER", "REDIS_USERNAME", "REDIS_PASSWORD", "REDISPASSWORD"), ""),
            "REDIS_ADDR": f"{host}:{port}",
            # It overrides Celery's own settings, so a URL would give a backend to an app that has none.
            "CELERY_RESULT_BACKEND": "",
            "REDIS_DB": str(database_index),
            "REDIS_PROVIDER": "REDIS_URL",  # Sidekiq reads the variable that this one names
        }

    @classmethod
    def list_setting_risks(cls, settings: Mapping[str, str]) -> list[SettingRisk]:
        risks = [SettingRisk("replication is asynchronous", ["failover"])]
        if settings["appendonly"] == "no":
            risks.append(SettingRisk("appendonly is no", ["kill", "power-loss", "slow-disk"]))
            if not settings["save"]:
                risks.append(SettingRisk("appendonly is no, and there are no snapshots", ["restart"]))
        else:
            if (policy := settings["appendfsync"]) != "always":
                # Under everysec, writes are postponed while an fsync runs, and then even a kill loses them.
                faults = ["power-loss", "kill", "slow-disk"] if policy == "everysec" else ["power-loss"]
                risks.append(SettingRisk(f"appendfsync is {policy}", faults))
            if settings["no-appendfsync-on-rewrite"] == "yes":
                risks.append(SettingRisk("no-appendfsync-on-rewrite is yes", ["power-loss"]))
        # The volatile policies evict keys that expire, such as a job's lock.
        if settings["maxmemory"] != "0" and settings["maxmemory-policy"] != "noeviction":
            risks.append(SettingRisk(f"maxmemory-policy is {settings['maxmemory-policy']}", ["fill-memory"]))
        return risks

    def build_launch_config(self) -> RedisLaunchConfig:
        return RedisLaunchConfig(self.binaries, self._arguments, self.spec.image)

    async def open(self, context: StoreContext) -> None:
        self._initial_primary = self.primary = await self._open_node(
            "redis", self.build_launch_config(), context
        )
        self._version = _parse_product_version(await self.primary.read_info())
        self.check_version(*self._version)
        if self.is_replicated:
            await self._open_replica(context)

    @property
    def port(self) -> int:
        return self.primary.port

    def create_codec(self) -> Codec:
        return RedisCodec()

    async def check_clock_source(self) -> None:
        source = (await self.primary.read_info()).get("monotonic_clock", "POSIX")
        if not source.startswith("POSIX"):
            raise Unavailable(
                f"{self.name} reads its time from {source}, not the virtual clock; set `clock: real`"
            )

    def create_login_rewriter(self, *, reserved: bool = False) -> LoginRewriter:
        return RedisLoginRewriter()

    async def read_server_info(self) -> tuple[str, dict[str, str], str]:
        settings = {}
        for name in (*_DURABILITY_SETTINGS, *self._settings):
            # A directive such as `loadmodule` cannot be read back.
            if (value := await self.primary.read_config(name)) is not None:
                settings[name] = value
        for name in self._replica_settings:
            if self.replica and (value := await self.replica.read_config(name)) is not None:
                settings[f"replica.{name}"] = value
        if self._sentinel:
            settings |= {
                f"sentinel.{name}": value for name, value in (await self._sentinel.read_settings()).items()
            }
        return " ".join(self._version), settings, self.primary.runtime.get_filesystem_type()

    async def make_durable(self) -> None:
        if self.replica:
            await self.primary.wait_until("reach its replica", self._is_replica_current)
        for node in filter(None, (self.primary, self.replica)):
            await node.make_durable()
        await self.sync_disks()

    async def collect_metrics(self) -> dict[str, float]:
        if not self.primary.is_serving:
            return {}
        info = await self.primary.read_info()
        return {
            "connections": int(info["connected_clients"]) - 1,
            "refused_connections": int(info["rejected_connections"]),
            "stream_length": await measure_stream_length(self.primary, _parse_databases(info)),
            "evicted_keys": int(info["evicted_keys"]),
            "used_memory": int(info["used_memory"]),
        }

    async def find_keys(self, keys: Collection[str]) -> dict[str, list[str]]:
        if not (keys and self.primary.is_serving):
            return {}
        return await find_keys(self.primary, _parse_databases(await self.primary.read_info()), keys)

    async def failover(self) -> None:
        replica = await self.decommission_primary(self._initial_primary)
        if self._sentinel:

            async def is_promoted() -> bool:
                return self.primary is replica

            await self._sentinel.wait_until("promote the replica", is_promoted)
        else:
            await replica.run_command("REPLICAOF", "NO", "ONE")
            self.primary = replica

    async def fill_memory(self) -> Undo:
        filler = MemoryFiller(lambda: self.primary)
        self.register_undo(filler.close)
        await filler.fill()
        return filler.release

    async def execute_script(self, text: str) -> Undo:
        try:
            commands = [shlex.split(line) for line in text.splitlines()]
        except ValueError as error:
            raise Unavailable(f"cannot read the command {text!r}: {str(error).lower()}") from None
        connection = RedisConnection(self.name, self.port)
        self.register_undo(connection.close)
        for verb, *rest in filter(None, commands):
            await connection.execute_command(verb, *rest)
        return connection.close

    async def _open_node(
        self, name: str, launch_config: RedisLaunchConfig, context: StoreContext
    ) -> RedisNode:
        is_user_configured = bool(self.spec.settings or self._replica_settings)
        node = RedisNode(
            name,
            self.runtime,
            launch_config,
            context,
            is_user_configured=is_user_configured,
            simulate_disk=self.spec.simulate_disk,
        )
        await self.register_server(node).start()
        return node

    async def _open_replica(self, context: StoreContext) -> None:
        initial_primary = self.primary
        launch_config = RedisLaunchConfig(self.binaries, self._replica_arguments, self.spec.image)
        replica = self.replica = await self._open_node("redis-replica", launch_config, context)
        link_port = await context.open_link("replica", lambda: initial_primary.port)
        # By command and not in its settings, so that once promoted it restarts as a primary.
        await replica.run_command("REPLICAOF", *get_store_address(link_port))

        async def is_synced() -> bool:
            return (await replica.read_info()).get("master_link_status") == "up"

        await replica.wait_until("sync with the primary", is_synced)
        await initial_primary.wait_until("reach its replica", self._is_replica_current)
        if "sentinel" in self.spec.topology:

            def switch_primary(port: int) -> None:
                self.primary = replica if port == replica.port else initial_primary

            # It watches through the replica's link: given another address, it would point the replica there.
            self._sentinel = self.register_server(
                Sentinel(self.binaries, self._sentinel_options, context, link_port, switch_primary)
            )
            await self._sentinel.start()
            await self._sentinel.wait_until("find the replica", self._sentinel.has_discovered_replica)

    async def _is_replica_current(self) -> bool:
        # WAIT covers only this connection's writes. A message is replicated like one, and leaves no key.
        await self.primary.run_command("PUBLISH", "queuequake", "")
        return bool(await self.primary.run_command("WAIT", 1, 100))


def _parse_product_version(info: dict[str, str]) -> tuple[str, str]:
    return (
        ("Valkey", info["valkey_version"]) if "valkey_version" in info else ("Redis", info["redis_version"])
    )


def _parse_databases(info: dict[str, str]) -> list[int]:
    return [int(name[2:]) for name in info if name.startswith("db") and name[2:].isdecimal()]
