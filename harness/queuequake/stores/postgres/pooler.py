"""A real PgBouncer in front of the primary."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
lazy import shutil

from queuequake.errors import Unavailable
from queuequake.platform.runtimes.process import ProcessRuntime
from queuequake.platform.runtimes.server_runtime import LOOPBACK, DataFile, LaunchConfig, ProcessSpec
from queuequake.scenario.model import Settings
from queuequake.stores.binaries import check_directory_accessible
from queuequake.stores.postgres.node import connect, translate_errors
from queuequake.stores.postgres.roles import APP_ROLE, INSPECTOR_ROLE, PASSWORD
from queuequake.stores.server import ServerProcess
from queuequake.stores.settings import (
    ACCESS_REASON,
    LOCATION_REASON,
    PROCESS_REASON,
    check_settings,
    get_setting_values,
)
from queuequake.stores.store import StoreContext
lazy from queuequake.platform.linux import add_sbin_to_path

_RESERVED = {
    LOCATION_REASON: "listen_addr listen_port unix_socket_* pidfile conffile so_reuseport "
    "resolv_conf peer_id",
    PROCESS_REASON: "logfile syslog* user",
    ACCESS_REASON: "auth_* admin_users stats_users client_tls_* server_tls_*",
}


@dataclass
class PoolerLaunchConfig(LaunchConfig):
    settings: dict[str, str]
    program: str = ""
    port: int = 0
    upstream_port: int = 0

    @classmethod
    def from_settings(cls, settings: Settings) -> PoolerLaunchConfig:
        """Raises BadInput."""
        check_settings("topology.pooler", settings, _RESERVED)
        return cls(
            {"pool_mode": "transaction"}
            | {name: ",".join(get_setting_values(value)) for name, value in settings.items()}
        )

    def install(self) -> None:
        program_path = shutil.which("pgbouncer", path=add_sbin_to_path())
        if not program_path:
            raise Unavailable(
                "a pooler needs pgbouncer on PATH; install it, as with `apt-get install pgbouncer`"
            )
        self.program = str(Path(program_path).resolve())
        check_directory_accessible(Path(self.program).parent, "PATH")

    def get_initial_files(self) -> Iterable[DataFile]:
        fixed_settings = {
            "listen_addr": LOOPBACK,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "plain",
            "auth_file": "users.txt",
            "admin_users": INSPECTOR_ROLE,
        }
        lines = [f"{name} = {value}" for name, value in (self.settings | fixed_settings).items()]
        ini = ["[databases]", f"* = host={LOOPBACK} port={self.upstream_port}", "[pgbouncer]", *lines, ""]
        users = "".join(f'"{user}" "{PASSWORD}"\n' for user in (APP_ROLE, INSPECTOR_ROLE))
        return [("pgbouncer.ini", "\n".join(ini).encode()), ("users.txt", users.encode())]

    def build_process_spec(self, port: int) -> ProcessSpec:
        return ProcessSpec(argv=[self.program, "pgbouncer.ini"])


class Pooler(ServerProcess):
    ready_line = "process up"

    def __init__(self, launch_config: PoolerLaunchConfig, context: StoreContext, upstream_port: int) -> None:
        super().__init__(
            "pooler", ProcessRuntime, launch_config, context, is_user_configured=True, simulate_disk=False
        )
        self._launch_config = launch_config
        launch_config.port, launch_config.upstream_port = self.port, upstream_port

    async def switch_upstream(self, upstream_port: int) -> None:
        """Restart it in front of another server. A reload would leave it waiting out `server_login_retry`."""
        await self.kill()
        self._launch_config.upstream_port = upstream_port
        for name, content in self._launch_config.get_initial_files():
            (self.runtime.directory / name).write_bytes(content or b"")
        await self.start()

    async def read_settings(self) -> dict[str, str]:
        async with (
            translate_errors(self.name),
            await connect(self.port, INSPECTOR_ROLE, PASSWORD, "pgbouncer") as console,
        ):
            config = await (await console.execute("SHOW CONFIG")).fetchall()
            [(version,)] = await (await console.execute("SHOW VERSION")).fetchall()
        return {"version": version} | {
            name: value for name, value, *_ in config if name in self._launch_config.settings
        }

    async def check_health(self) -> None:
        await self.read_settings()

    async def disconnect(self) -> None:
        """It keeps no connection."""
