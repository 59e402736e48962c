"""The interface between a trial and a store."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from queuequake.history.store_settings import SettingChange, SettingRisk
from queuequake.scenario.model import Settings
from queuequake.stores.wire import Codec, LoginRewriter
lazy from queuequake.platform.logs import ProcessLog

type Undo = Callable[[], Awaitable[None]]


class StoreRestartError(Exception):
    """The server's own data keeps it from starting again. The message quotes its log.

    Its jobs then count as lost, so it needs evidence: the same server does start on fresh data. Any other
    failure, such as a full disk, is `Unavailable`.
    """


@dataclass(frozen=True, kw_only=True)
class StoreSpec:
    settings: Settings
    topology: dict[str, Settings]  # only the parts that this store has
    version: str | None  # as typed under `server:`
    image: str | None
    runtime: str
    simulate_disk: bool  # a fault will cut the power or slow the disk
    fills_memory: bool = False  # a fault will write up to the memory limit
    directory: Path = Path()  # where a relative `include` starts


@dataclass(frozen=True, kw_only=True)
class StoreContext:
    """The resources that a trial provides to a store."""

    temporary_directory: Path  # empty, open to other users' traversal, and removed after the trial
    open_log: Callable[[str], ProcessLog]  # the log of that name
    # Opens a link of that name, which faults can target, to whatever port the function gives at each
    # connection. Returns the loopback port to connect to.
    open_link: Callable[[str, Callable[[], int]], Awaitable[int]]
    # Returns the `keep_fds` and `before_exec` for a new process of the server of that name.
    prepare_entry: Callable[[str], tuple[list[int], Callable[[], object]]] = lambda _: ([], lambda: None)


class Store(ABC):
    """A primary server, with any replica, Sentinel or pooler.

    It is constructed during planning. The constructor raises BadInput and must avoid slow imports.
    After `install_dependencies`, each trial unpickles and opens it. Any method may raise Unavailable.
    """

    name: ClassVar[str]
    default_port: ClassVar[int]  # at which any host leads to the trial's store
    topology_components: ClassVar[tuple[str, ...]]  # what `topology:` may name
    metric_units: ClassVar[dict[str, str]]  # each metric's unit: "" or "bytes"
    exec_key: ClassVar[str]  # the key of an `exec` fault that holds what to run

    preload: tuple[str, ...]  # modules to import once, before trials are forked
    is_replicated: bool  # there is a replica to fail over to
    setting_changes: list[SettingChange]  # to the files under `include`; complete once it is installed

    # Whether no client waits for the server's own timers, other than in a request with a `blocking_timeout`.
    tolerates_timer_slack = False
    housekeeping_titles: ClassVar[tuple[str, ...]] = ()  # if any, that holds only for these processes

    def __init__(self, spec: StoreSpec) -> None:
        self.spec = spec

    @classmethod
    @abstractmethod
    def build_environment(
        cls, port: int, *, reserved: bool = False, database_index: int = 0
    ) -> dict[str, str]:
        """Every well-known variable that names this kind of store, pointed at a loopback port.

        Port 0 stands for a store that the trial lacks: the address is one where nothing can listen.
        `reserved` is for read-only commands, which must connect even if the app has used up its connections.
        `database_index` is for a store that numbers its databases.
        """

    @classmethod
    @abstractmethod
    def list_setting_risks(cls, settings: Mapping[str, str]) -> list[SettingRisk]:
        """The settings from `read_server_info` under which a fault can lose data, the most severe first."""

    @classmethod
    def get_unsafe_faults(cls, settings: Mapping[str, str]) -> dict[str, str]:
        """The faults that settings from `read_server_info` do not protect against, with the reasons."""
        unsafe_faults: dict[str, str] = {}
        for risk in cls.list_setting_risks(settings):
            for fault in risk.faults:
                unsafe_faults.setdefault(fault, risk.reason)
        return unsafe_faults

    @abstractmethod
    def install_dependencies(self) -> None:
        """Download and cache the servers' dependencies, unless they are cached."""

    @abstractmethod
    async def open(self, context: StoreContext) -> None:
        """Start a fresh store, ready for clients. Raises BadInput, quoting a setting that it rejects."""

    @abstractmethod
    async def close(self) -> None:
        """Stop everything that `open` started, even if `open` failed."""

    @property
    @abstractmethod
    def port(self) -> int:
        """The port for new client connections: the pooler's, or the current primary's."""

    @abstractmethod
    def create_codec(self) -> Codec: ...

    @abstractmethod
    def create_login_rewriter(self, *, reserved: bool = False) -> LoginRewriter:
        """For a connection to `default_port`. See `build_environment` for `reserved`."""

    @abstractmethod
    def get_client_command(self) -> str:
        """A shell command that opens the server's own client on it, for `--hold`."""

    async def check_clock_source(self) -> None:  # noqa: B027
        """Raise Unavailable if the server reads a clock that the sandbox cannot replace."""

    @abstractmethod
    async def read_server_info(self) -> tuple[str, dict[str, str], str]:
        """The version, the settings that were asked for or govern durability, and the filesystem's type.

        The first two are read back from the server.
        """

    @abstractmethod
    async def make_durable(self) -> None:
        """Make all writes so far survive a power loss or failover, so that faults affect only the load."""

    @abstractmethod
    def check_disk_space(self) -> None:
        """Raise Unavailable if a server has run out of disk space, after which its losses prove nothing."""

    @abstractmethod
    async def collect_metrics(self) -> dict[str, float]:
        """Return the metrics in `metric_units`, some also for each table or index, as `NAME.TABLE`."""

    @abstractmethod
    async def find_keys(self, keys: Collection[str]) -> dict[str, list[str]]:
        """Where each key appears in the store's data, such as `hash unacked` or `table orders`."""

    @abstractmethod
    async def stop(self) -> None:
        """Shut the primary down cleanly."""

    @abstractmethod
    async def kill(self) -> None:
        """SIGKILL the primary."""

    @abstractmethod
    async def cut_power(self) -> None:
        """SIGKILL the primary, and discard the writes that it had not made durable."""

    @abstractmethod
    async def start(self) -> None:
        """Restart the primary if it is down, and wait until it serves. May raise StoreRestartError."""

    @abstractmethod
    async def freeze(self) -> Undo: ...

    @abstractmethod
    async def failover(self) -> None:
        """Kill the primary permanently. When this returns, the replica serves at `port`."""

    @abstractmethod
    async def slow_disk(self, delay: float) -> Undo:
        """Make each fsync take `delay` seconds."""

    @property
    @abstractmethod
    def delayed_fsync_count(self) -> int:
        """The number of fsyncs that `slow_disk` has delayed so far. An fsync counts when its delay begins."""

    @abstractmethod
    async def execute_script(self, text: str) -> Undo:
        """Run commands or SQL in a session of their own, which stays open until undone."""


class HasMemoryLimit(ABC):
    """An optional capability of a store."""

    @abstractmethod
    async def fill_memory(self) -> Undo:
        """Write other data until the store evicts keys or rejects writes."""
