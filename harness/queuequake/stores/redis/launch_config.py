"""Resolves the Redis version, and builds the server's arguments."""

import re
import shlex
from dataclasses import dataclass, replace

from queuequake.errors import BadInput
from queuequake.platform.runtimes.server_runtime import LOOPBACK, ContainerSpec, LaunchConfig, ProcessSpec
from queuequake.scenario.model import Settings
from queuequake.stores.binaries import ServerBinaries, parse_version
from queuequake.stores.settings import (
    ACCESS_REASON,
    LOCATION_REASON,
    PROCESS_REASON,
    REPLICATION_REASON,
    check_settings,
    get_setting_values,
)

RESERVED_SETTINGS = {
    LOCATION_REASON: "port bind bind_source_addr dir unixsocket* pidfile include tls_* "
    "rdma_* cluster_* protected_mode"
    " enable_protected_configs",
    PROCESS_REASON: "daemonize supervised logfile syslog_* sentinel",
    ACCESS_REASON: "requirepass user aclfile rename_command",
    REPLICATION_REASON: "replicaof slaveof master* primary* replica_announce* slave_announce*",
}
# YAML serializers and Python mappings turn yes and no into booleans.
_BOOLEANS = {"true": "yes", "false": "no"}
_VERSION = re.compile(r"(redis|valkey)?[\s:-]*v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})?")


def resolve_redis_binaries(version_text: str | None) -> ServerBinaries:
    match = _VERSION.fullmatch(version_text or "7.4")
    product, version = (match[1] or "redis", match[2] or "") if match else ("redis", "0")
    minimum_version = "6.2" if product == "redis" else "7.2"
    if parse_version(version) < parse_version(minimum_version)[: len(parse_version(version))]:
        raise BadInput(
            f"server.redis: {version_text!r} is not a version that queuequake runs; "
            "write 6.2, 7.0, 7.2, 7.4, 8 or 'valkey 9', or one release such as 7.4.7"
        )
    return ServerBinaries(
        display_name=product.title(),
        package=f"{product}-server",
        version=version,
        minimum_version=minimum_version,
        program=f"{product}-server",
        override_variable="QUEUEQUAKE_REDIS_BIN",
    )


def build_arguments(key_path: str, settings: Settings) -> list[str]:
    """Settings as the server's arguments. Raises BadInput."""
    check_settings(key_path, settings, RESERVED_SETTINGS)
    arguments = []
    for name, setting in settings.items():
        # An empty list of snapshot rules, like an empty string, turns them off.
        for value in get_setting_values(setting) or [""]:
            try:
                tokens = shlex.split(_BOOLEANS.get(value.lower(), value)) or [""]
            except ValueError as error:
                raise BadInput(f"{key_path}.{name}: {str(error).lower()} in {value!r}") from None
            if any(token.startswith("--") for token in tokens):
                raise BadInput(
                    f"{key_path}.{name}: {value!r} holds a second directive; give each its own key"
                )
            arguments += [f"--{name}", *tokens]
    return arguments


@dataclass(frozen=True)
class RedisLaunchConfig(LaunchConfig):
    binaries: ServerBinaries
    arguments: list[str]
    image_name: str | None

    stores_data = True

    def remove_settings(self) -> LaunchConfig | None:
        return replace(self, arguments=[]) if self.arguments else None

    def install(self) -> None:
        self.binaries.install()

    def discard_if_damaged(self) -> bool:
        return self.binaries.discard_if_damaged()

    def build_process_spec(self, port: int) -> ProcessSpec:
        program = str(self.binaries.directory / self.binaries.program)
        return ProcessSpec(
            argv=[program, *self.arguments, "--bind", LOOPBACK, "--port", str(port)],
            client_argv=[str(self.binaries.directory / self._client_program), "-p", str(port)],
            append_only_files=(".aof",),
        )

    def build_container_spec(self) -> ContainerSpec:
        repository = "redis" if self.binaries.display_name == "Redis" else "valkey/valkey"
        return ContainerSpec(
            image=self.image_name or f"{repository}:{self.binaries.version or 'latest'}",
            # A published port's clients do not come from the container's own loopback.
            args=[*self.arguments, "--protected-mode", "no"],
            port=6379,
            client_argv=[self._client_program],
        )

    @property
    def _client_program(self) -> str:
        return self.binaries.program.replace("server", "cli")
