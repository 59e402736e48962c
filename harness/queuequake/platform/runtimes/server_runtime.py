"""The interface between a store and the runtime of its servers."""

from abc import ABC, abstractmethod
from collections.abc import Buffer, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar
lazy import socket

LOOPBACK = "127.0.0.1"

# A path inside the data directory with its content, or with None for a directory. Parents come first.
type DataFile = tuple[str, Buffer | None]


@dataclass(frozen=True, kw_only=True)
class ProcessSpec:
    """A server as a program, which runs in its data directory."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    client_argv: list[str] = field(default_factory=list)  # the server's own client, pointed at it
    stale_files: tuple[str, ...] = ()  # lock files that a kill leaves behind
    append_only_files: tuple[str, ...] = ()  # suffixes of append-only files


@dataclass(frozen=True, kw_only=True)
class ContainerSpec:
    """A server as a container, started through the image's own entry point."""

    image: str
    args: list[str]
    port: int
    client_argv: list[str]  # as it is run inside the container
    env: dict[str, str] = field(default_factory=dict)


class LaunchConfig(ABC):
    """How to run one server. Each runtime uses either the process spec or the container spec."""

    stores_data: ClassVar[bool] = False  # its data directory holds jobs, and can prevent a restart

    @abstractmethod
    def install(self) -> None:
        """Fetch what `build_process_spec` and `get_initial_files` need."""

    @abstractmethod
    def build_process_spec(self, port: int) -> ProcessSpec: ...

    def get_initial_files(self) -> Iterable[DataFile]:
        """What a fresh data directory holds."""
        return ()

    def discard_if_damaged(self) -> bool:
        """Verify the cached files, which is slow. If they are damaged, discard them and return True."""
        return False

    def remove_settings(self) -> LaunchConfig | None:
        """The same server without the scenario's settings, or None if there is no such configuration."""
        return None

    def build_container_spec(self) -> ContainerSpec:
        raise NotImplementedError


class ServerRuntime(ABC):
    """The runtime of one server, with its data and its loopback port, which both persist across restarts."""

    preload: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        launch_config: LaunchConfig,
        directory: Path,
        on_output: Callable[[bytes], object],
        simulate_disk: bool,
    ):
        self.launch_config = launch_config
        self.directory = directory
        self.on_output = on_output
        self.simulate_disk = simulate_disk
        # Returns the `keep_fds` and `before_exec` for a new process.
        self.prepare_entry: Callable[[], tuple[list[int], Callable[[], object]]] = lambda: ([], lambda: None)
        # Bound but not listening: the server can bind beside it, but no one else is given the port.
        self._port_reservation = _bind_socket(0)
        self.port: int = self._port_reservation.getsockname()[1]

    @classmethod
    @abstractmethod
    def install_dependencies(
        cls, launch_config: LaunchConfig, *, simulate_disk: bool, replicated: bool
    ) -> None:
        """Fetch what the server needs, or raise Unavailable for what this runtime cannot do."""

    @property
    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    async def start(self) -> None:
        """Start the server on the data that it has, without waiting for it to serve."""

    @abstractmethod
    async def wait(self) -> int:
        """The exit code, negative for a signal. By then all its output has been passed on."""

    @abstractmethod
    async def send_signal(self, number: int) -> None:
        """Signal the server's main process."""

    @abstractmethod
    async def kill(self) -> None: ...

    @abstractmethod
    async def freeze(self) -> None: ...

    @abstractmethod
    async def thaw(self) -> None: ...

    @abstractmethod
    def get_filesystem_type(self) -> str: ...

    @abstractmethod
    def get_client_command(self) -> list[str]:
        """What a user types to open the server's own client."""

    def discard_if_damaged(self) -> bool:
        return False

    def check_port(self) -> None:
        """Raise OSError if the server could not bind its port now."""
        _bind_socket(self.port).close()

    @property
    def delayed_fsync_count(self) -> int:
        """The number of fsyncs that `slow_disk` has delayed, over all restarts."""
        return 0

    # These three are called only if `install_dependencies` has accepted `simulate_disk`.

    async def sync(self) -> None:
        raise NotImplementedError

    async def cut_power(self) -> None:
        raise NotImplementedError

    def set_flush_delay(self, delay: float) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        self._port_reservation.close()


def _bind_socket(port: int) -> socket.socket:
    bound = socket.socket()
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((LOOPBACK, port))
    except OSError:
        bound.close()
        raise
    return bound
