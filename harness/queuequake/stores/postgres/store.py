"""PostgreSQL as a trial's store: a primary, and perhaps a standby and a pooler."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar

from queuequake.errors import BadInput
from queuequake.history.store_settings import SettingRisk
from queuequake.platform.runtimes.server_runtime import LOOPBACK
from queuequake.stores.config_files import omit_include
from queuequake.stores.postgres.config_file import IncludedParameters, is_library_installed
from queuequake.stores.postgres.data import find_keys, measure_tables
from queuequake.stores.postgres.launch_config import (
    STANDBY_NAMES,
    PostgresLaunchConfig,
    build_parameters,
    check_sync_method,
    resolve_postgres_binaries,
)
from queuequake.stores.postgres.node import PostgresNode, connect, translate_errors
from queuequake.stores.postgres.pooler import Pooler, PoolerLaunchConfig
from queuequake.stores.postgres.roles import (
    ADMIN_ROLE,
    APP_ROLE,
    DATABASE,
    INSPECTOR_ROLE,
    PASSWORD,
    build_create_roles_sql,
    build_url,
)
from queuequake.stores.primary_replica import PrimaryReplicaStore, get_store_address
from queuequake.stores.store import StoreContext, StoreSpec, Undo
from queuequake.stores.wire import Codec, LoginRewriter
lazy from queuequake.stores.postgres.codec import PostgresCodec
lazy from queuequake.stores.postgres.login import PostgresLoginRewriter

_URL_VARIABLES = """DATABASE_URL DATABASE_URI DATABASE_DSN DATABASE_PRIVATE_URL DATABASE_PUBLIC_URL DB_URL
    PG_URL DATABASE_URL_UNPOOLED DIRECT_URL POSTGRES_URL POSTGRES_URI POSTGRES_DSN POSTGRES_PRISMA_URL
    POSTGRES_URL_NON_POOLING POSTGRESQL_URL QUEUE_DATABASE_URL SQLALCHEMY_DATABASE_URI"""
_DURABILITY_SETTINGS = (
    "fsync",
    "synchronous_commit",
    "full_page_writes",
    "wal_sync_method",
    "synchronous_standby_names",
)
_METRIC_SETTINGS = {"log_lock_waits": "on"}  # the log is the only place where waits are counted
_REPLICATION_SETTINGS = {"wal_keep_size": "1GB"}  # so that a standby that was cut off can catch up
# A standby that has just lost its primary sleeps this long, by default 5s, even through a promotion.
_STANDBY_SETTINGS = {"wal_retrieve_retry_interval": "100ms"}
# One call makes the same files durable as hundreds of fsyncs would, each a round trip to the simulated disk.
_SIMULATED_DISK_SETTINGS = {"recovery_init_sync_method": "syncfs"}


class PostgresStore(PrimaryReplicaStore[PostgresNode]):
    name = "postgres"
    default_port = 5432
    topology_components = ("replica", "pooler")
    housekeeping_titles = ("postgres: background writer", "postgres: walwriter")
    metric_units: ClassVar[dict[str, str]] = {
        "connections": "",
        "refused_connections": "",
        "lock_waits": "",
        "live_tuples": "",
        "dead_tuples": "",
        "table_size": "bytes",
        "index_size": "bytes",
    }
    client_modules = ("psycopg", "hmac", "mmap", "queuequake.stores.postgres.codec")
    exec_key = "sql"

    _pooler: Pooler | None = None

    def __init__(self, spec: StoreSpec) -> None:
        super().__init__(spec)
        self.binaries = resolve_postgres_binaries(spec.version)
        # A standby gets what the WAL writer has flushed.
        self.tolerates_timer_slack = not spec.topology
        self._included = IncludedParameters(spec)
        self.setting_changes = self._included.changes
        if spec.simulate_disk:
            check_sync_method("postgres", self._included.parameters)
        parameters = self._included.parameters | build_parameters(
            "postgres", omit_include(spec.settings), simulate_disk=spec.simulate_disk
        )
        if parameters.get(STANDBY_NAMES) and not self.is_replicated:
            raise BadInput(
                f"postgres.{STANDBY_NAMES} needs a standby to wait for; add `topology: {{replica: {{}}}}`"
            )
        self._standby_name = _parse_standby_name(parameters.get(STANDBY_NAMES, ""))
        self._parameters = (
            (_REPLICATION_SETTINGS if self.is_replicated else {})
            | (_SIMULATED_DISK_SETTINGS if spec.simulate_disk else {})
            | parameters
        )
        self._replica_parameters = build_parameters(
            "topology.replica", spec.topology.get("replica", {}), simulate_disk=spec.simulate_disk
        )
        self._launch_config = PostgresLaunchConfig(
            self.binaries, _METRIC_SETTINGS | self._parameters, spec.image
        )
        self._pooler_config = (
            PoolerLaunchConfig.from_settings(spec.topology["pooler"]) if "pooler" in spec.topology else None
        )

    @classmethod
    def build_environment(
        cls, port: int, *, reserved: bool = False, database_index: int = 0
    ) -> dict[str, str]:
        host, port = get_store_address(port)
        user = INSPECTOR_ROLE if reserved else APP_ROLE
        parts = {"HOST": host, "PORT": str(port), "USER": user, "PASSWORD": PASSWORD}
        return {
            **dict.fromkeys(_URL_VARIABLES.split(), build_url(host, port, user)),
            **{
                prefix + part: value
                for prefix in ("PG", "POSTGRES_", "DATABASE_", "DB_")
                for part, value in parts.items()
            },
            **dict.fromkeys(("DATABASE_USERNAME", "DB_USERNAME"), user),
            **dict.fromkeys(
                ("PGDATABASE", "POSTGRES_DB", "POSTGRES_DATABASE", "DATABASE_NAME", "DB_NAME", "DB_DATABASE"),
                DATABASE,
            ),
            "PGSSLMODE": "disable",
        }

    @classmethod
    def list_setting_risks(cls, settings: Mapping[str, str]) -> list[SettingRisk]:
        risks = [
            SettingRisk(f"{name} is off", ["power-loss"])
            for name in ("fsync", "full_page_writes")
            if settings[name] == "off"
        ]
        if settings["synchronous_commit"] == "off":
            risks.append(SettingRisk("synchronous_commit is off", ["kill", "power-loss"]))
        if settings["synchronous_commit"] in ("off", "local") or not settings[STANDBY_NAMES]:
            risks.append(SettingRisk("replication is asynchronous", ["failover"]))
        return risks

    def build_launch_config(self) -> PostgresLaunchConfig:
        return self._launch_config

    def install_dependencies(self) -> None:
        super().install_dependencies()
        self._launch_config.parameters |= self._included.omit_missing_libraries(
            partial(is_library_installed, self.binaries.directory)
        )
        if self._pooler_config:
            self._pooler_config.install()

    async def open(self, context: StoreContext) -> None:
        self.primary = await self._open_node("postgres", self._launch_config, context)
        async with self.primary.acquire_connection() as connection:
            self._version = "{}.{}".format(*divmod(connection.info.server_version, 10000))
            self.check_version(self.binaries.display_name, self._version)
            await connection.execute(build_create_roles_sql())
        if self.is_replicated:
            await self._open_standby(context)
        if self._pooler_config:
            self._pooler = self.register_server(Pooler(self._pooler_config, context, self.primary.port))
            await self._pooler.start()

    @property
    def port(self) -> int:
        return (self._pooler or self.primary).port

    def create_codec(self) -> Codec:
        return PostgresCodec()

    def create_login_rewriter(self, *, reserved: bool = False) -> LoginRewriter:
        return PostgresLoginRewriter(INSPECTOR_ROLE if reserved else APP_ROLE)

    async def read_server_info(self) -> tuple[str, dict[str, str], str]:
        settings = await self.primary.read_settings(
            [*_DURABILITY_SETTINGS, "wal_segment_size", *self._parameters]
        )
        if self.replica:
            replica_settings = await self.replica.read_settings(
                [*_STANDBY_SETTINGS, *self._replica_parameters]
            )
            settings |= {f"replica.{name}": value for name, value in replica_settings.items()}
        if self._pooler:
            settings |= {
                f"pooler.{name}": value for name, value in (await self._pooler.read_settings()).items()
            }
        return (
            f"{self.binaries.display_name} {self._version}",
            settings,
            self.primary.runtime.get_filesystem_type(),
        )

    async def make_durable(self) -> None:
        wal_position = await self.primary.flush_wal()
        if replica := self.replica:
            await replica.wait_until(
                "catch up",
                lambda: replica.evaluate_condition("pg_last_wal_replay_lsn() >= %s::pg_lsn", wal_position),
            )
        await self.sync_disks()

    async def collect_metrics(self) -> dict[str, float]:
        if not self.primary.is_serving:
            return {}
        async with self.primary.acquire_connection() as connection:
            metrics = await measure_tables(connection)
        # The waits that are over were counted from the log.
        metrics["lock_waits"] += self.primary.log_counts["lock_waits"]
        return metrics | {"refused_connections": self.primary.log_counts["refused_connections"]}

    async def find_keys(self, keys: Collection[str]) -> dict[str, list[str]]:
        if not (keys and self.primary.is_serving):
            return {}
        async with self.primary.acquire_connection() as connection:
            return await find_keys(connection, keys)

    async def failover(self) -> None:
        standby = await self.decommission_primary(self.primary)
        await standby.run_query("SELECT pg_promote(wait => false)")
        await standby.wait_until(
            "finish its promotion", lambda: standby.evaluate_condition("NOT pg_is_in_recovery()")
        )
        self.primary = standby
        if self._pooler:
            await self._pooler.switch_upstream(standby.port)

    async def execute_script(self, text: str) -> Undo:
        async with translate_errors(self.name):
            connection = await connect(self.primary.port, INSPECTOR_ROLE, PASSWORD)
            self.register_undo(connection.close)
            await connection.execute(text)
        return connection.close

    async def _open_node(
        self, name: str, launch_config: PostgresLaunchConfig, context: StoreContext
    ) -> PostgresNode:
        is_user_configured = bool(self.spec.settings or self._replica_parameters)
        node = PostgresNode(
            name,
            self.runtime,
            launch_config,
            context,
            is_user_configured=is_user_configured,
            simulate_disk=self.spec.simulate_disk,
        )
        await self.register_server(node).start()
        return node

    async def _open_standby(self, context: StoreContext) -> None:
        initial_primary = self.primary
        link_port = await context.open_link("replica", lambda: initial_primary.port)
        conninfo = (
            f"host={LOOPBACK} port={link_port} user={ADMIN_ROLE} application_name='{self._standby_name}'"
        )
        # Once promoted it has no standby of its own to wait for.
        replication_parameters = {"primary_conninfo": conninfo, STANDBY_NAMES: ""}
        settings = (
            self._launch_config.parameters
            | _STANDBY_SETTINGS
            | replication_parameters
            | self._replica_parameters
        )
        # It starts from the same data as the primary did, so it needs no base backup.
        self.replica = await self._open_node(
            "postgres-replica", replace(self._launch_config, parameters=settings, standby=True), context
        )
        state = "sync_state IN ('sync', 'quorum')" if self._parameters.get(STANDBY_NAMES) else "true"
        streaming = f"EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND {state})"
        await initial_primary.wait_until(
            "stream to its standby", lambda: initial_primary.evaluate_condition(streaming)
        )


def _parse_standby_name(names: str) -> str:
    """The name under which the one standby satisfies a `synchronous_standby_names`."""
    match = re.fullmatch(r"\s*(?:first|any)?\s*([0-9]+)\s*\((.*)\)\s*", names, re.IGNORECASE)
    if match and int(match[1]) > 1:
        raise BadInput(f"postgres.{STANDBY_NAMES} waits for {match[1]} standbys, and there is one; write '*'")
    name = (match[2] if match else names).split(",")[0].strip().strip('"')
    return name if re.fullmatch(r"[\w .$-]+", name) else "replica"
