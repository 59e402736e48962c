"""Starting a command as a process, and running one to its end."""

import asyncio
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial

from queuequake.extend import Call
from queuequake.platform.processes import OutputCallback, Process, ProcessEntryPoint
from queuequake.trial.commands.environment import EnvironmentBuilder
from queuequake.trial.commands.isolation import Isolation
from queuequake.trial.context import TrialContext
from queuequake.trial.sink.calls import CallingActor
from queuequake.trial.sink.server import SinkServer
from queuequake.trial.stores import StoreGroup

SHELL = ("/bin/sh", "-c")
STEP_TIMEOUT = 60.0

type Runnable = str | Call | Callable[[], object]


class CommandError(Exception):
    """The message says how the command failed; its log has the rest."""


def build_entry_point(command: Runnable) -> ProcessEntryPoint:
    if isinstance(command, str):
        return (*SHELL, command)
    return partial(_call_function, command) if isinstance(command, Call) else command


def _call_function(call: Call) -> None:
    pkgutil.resolve_name(call.function)(*call.args)


def describe_exit(code: int) -> str:
    return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code}"


class CommandRunner:
    def __init__(
        self,
        context: TrialContext,
        stores: StoreGroup,
        sink: SinkServer,
        isolation: Isolation,
        environment: EnvironmentBuilder,
        working_directory: str,
    ) -> None:
        self._clock = context.clock
        self.get_log = context.get_log
        self.get_store_ports = stores.get_ports
        self._get_database_indexes = stores.get_database_indexes
        self._sink = sink
        self._isolation = isolation
        self._environment = environment
        self._working_directory = working_directory

    def start_process(
        self,
        name: str,
        entry_point: ProcessEntryPoint,
        *,
        actor: CallingActor | None = None,
        ports: Mapping[str, int] | None = None,
        listen_port: int | None = None,
        overrides: Mapping[str, str | None] | None = None,
        stdout: OutputCallback | None = None,
        stdin: bool = False,
    ) -> Process:
        """Without `ports`, the process connects straight to the stores and not through links."""
        store_ports = self.get_store_ports()
        database_indexes = self._get_database_indexes() if ports is None else {}
        ports = store_ports if ports is None else ports
        self._isolation.allow_ports([self._sink.port, *store_ports.values(), *ports.values()])
        keep_fds, before_exec = self._isolation.prepare_entry(name)
        sink_url = self._sink.register_caller(name, actor)
        return Process(
            entry_point,
            env=self._environment.build_variables(
                name, ports, sink_url, listen_port, overrides, database_indexes
            ),
            cwd=self._working_directory,
            output=self.get_log(name).write,
            stdout=stdout,
            stdin=stdin,
            keep_fds=keep_fds,
            before_exec=before_exec,
        )

    async def run_command(self, name: str, command: Runnable, timeout: float = STEP_TIMEOUT) -> None:
        """Raises CommandError."""
        await self.wait_for_success(self.start_process(name, build_entry_point(command)), timeout)

    async def wait_for_success(
        self, process: Process, timeout: float, done: asyncio.Event | None = None
    ) -> None:
        """Wait for `done`, or else for the exit. Raises CommandError on a timeout or a non-zero status."""
        try:
            # A command reaches the stores without the tap, so nothing prevents a delayed ACK.
            with self._clock.suspend_jumps():
                await asyncio.wait_for(done.wait() if done else process.wait(), timeout)
        except TimeoutError:
            await process.kill()
            raise CommandError(f"did not end within {timeout:g}s") from None
        if process.exit_code:
            raise CommandError(describe_exit(process.exit_code))
