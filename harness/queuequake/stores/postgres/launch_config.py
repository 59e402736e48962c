"""Resolves the PostgreSQL version, and builds the server's parameters."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from queuequake.errors import BadInput
from queuequake.platform.runtimes.server_runtime import (
    LOOPBACK,
    ContainerSpec,
    DataFile,
    LaunchConfig,
    ProcessSpec,
)
from queuequake.scenario.model import Settings
from queuequake.stores.binaries import ServerBinaries, parse_version
from queuequake.stores.postgres.roles import INSPECTOR_ROLE, build_url
from queuequake.stores.postgres.template import DataDirectoryTemplate
from queuequake.stores.settings import (
    ACCESS_REASON,
    LOCATION_REASON,
    PROCESS_REASON,
    REPLICATION_REASON,
    check_settings,
    get_setting_values,
)

RESERVED_SETTINGS = {
    LOCATION_REASON: "port listen_addresses unix_socket_* bonjour* data_directory *_file "
    "include* log_directory"
    " archive_command archive_library archive_cleanup_command restore_command recovery_end_command",
    PROCESS_REASON: "logging_collector log_destination lc_messages",
    ACCESS_REASON: "ssl ssl_*",
    REPLICATION_REASON: "primary_conninfo primary_slot_name hot_standby recovery_target*",
    "a killed server would leave its shared memory behind": "shared_memory_type dynamic_shared_memory_type",
}
STANDBY_NAMES = "synchronous_standby_names"
# These make data durable without calling fsync, so a simulated power cut would take what a real one leaves.
_UNOBSERVED_SYNC_METHODS = ("open_sync", "open_datasync")
_VERSION = re.compile(r"(?:postgres(?:ql)?|pg)?[\s:-]*v?([0-9]{1,4}(?:\.[0-9]{1,4})?)")
_MINIMUM_VERSION = "14"


def resolve_postgres_binaries(version_text: str | None) -> ServerBinaries:
    match = _VERSION.fullmatch(version_text or "17")
    if not match or parse_version(match[1]) < parse_version(_MINIMUM_VERSION):
        raise BadInput(
            f"server.postgres: {version_text!r} is not a version that queuequake runs; "
            "write 14, 15, 16, 17 or 18, or one release such as 17.10"
        )
    return ServerBinaries(
        display_name="PostgreSQL",
        package="postgresql",
        version=match[1],
        minimum_version=_MINIMUM_VERSION,
        program="postgres",
        override_variable="QUEUEQUAKE_POSTGRES_BIN",
    )


def build_parameters(key_path: str, settings: Settings, *, simulate_disk: bool) -> dict[str, str]:
    """Convert `settings` to server parameters. Raises BadInput."""
    check_settings(key_path, settings, RESERVED_SETTINGS)
    parameters = {}
    for name, setting in settings.items():
        value = ",".join(get_setting_values(setting))
        # Quotes copied from a postgresql.conf belong to that file's syntax.
        parameters[name.replace("-", "_")] = value[1:-1] if re.fullmatch("'[^']*'", value) else value
    if simulate_disk:
        check_sync_method(key_path, parameters)
    return parameters


def check_sync_method(key_path: str, parameters: dict[str, str]) -> None:
    if (method := parameters.get("wal_sync_method", "").lower()) in _UNOBSERVED_SYNC_METHODS:
        raise BadInput(
            f"{key_path}.wal_sync_method: power-loss and slow-disk cannot see {method}; use fdatasync"
        )


@dataclass
class PostgresLaunchConfig(LaunchConfig):
    binaries: ServerBinaries
    parameters: dict[str, str]
    image_name: str | None
    standby: bool = False
    template: DataDirectoryTemplate | None = None
    password: str = field(default_factory=lambda: os.urandom(12).hex())  # the admin's

    stores_data = True

    def remove_settings(self) -> LaunchConfig:
        return replace(self, parameters={}, standby=False)

    def install(self) -> None:
        self.binaries.install()
        self.template = DataDirectoryTemplate(self.binaries)
        self.password = self.template.password

    def discard_if_damaged(self) -> bool:
        return self.binaries.discard_if_damaged()

    def get_initial_files(self) -> Iterable[DataFile]:
        assert self.template
        return [*self.template.read_files(), *([("standby.signal", b"")] if self.standby else [])]

    def build_process_spec(self, port: int) -> ProcessSpec:
        address = {
            "listen_addresses": LOOPBACK,
            "port": str(port),
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",
        }
        return ProcessSpec(
            argv=[
                str(self.binaries.directory / self.binaries.program),
                *_build_arguments(self.parameters | address),
            ],
            # The password is for a standby, and would be visible in its arguments.
            env={"PGDATA": ".", "PGPASSWORD": self.password},
            client_argv=[str(self.binaries.directory / "psql"), _build_psql_url(port)],
            stale_files=("postmaster.pid",),
        )

    def build_container_spec(self) -> ContainerSpec:
        return ContainerSpec(
            image=self.image_name or f"postgres:{self.binaries.version}",
            args=_build_arguments(self.parameters),
            port=5432,
            client_argv=["psql", _build_psql_url(5432)],
            env={"POSTGRES_PASSWORD": self.password, "POSTGRES_HOST_AUTH_METHOD": "password"},
        )


def _build_psql_url(port: int) -> str:
    # Explicit parameters override PGSERVICE and PGHOSTADDR in the user's environment.
    return f"{build_url(LOOPBACK, port, INSPECTOR_ROLE)}?hostaddr={LOOPBACK}&sslmode=disable"


def _build_arguments(parameters: dict[str, str]) -> list[str]:
    return [argument for name, value in parameters.items() for argument in ("-c", f"{name}={value}")]
