"""One server's lifecycle, in any runtime: starting it, detecting that it serves, and diagnosing a failure."""

import re
import signal
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import ClassVar
lazy import asyncio

from queuequake import limits
from queuequake.errors import BadInput, Unavailable
from queuequake.platform.runtimes.server_runtime import LaunchConfig, ServerRuntime
from queuequake.stores.store import StoreContext, StoreRestartError, Undo
lazy from queuequake.platform.secrets import mask_secrets

SERVER_TIMEOUT = 90.0  # above the servers' own timeouts, the longest of which is a minute
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|File too large|Short write while")
_CONNECTION_LIMIT = re.compile(r"max number of clients|too many clients")
_MACHINE_ERROR = re.compile(
    r"Address (already )?in use|Too many open files|file descriptors|Cannot allocate memory"
    r"|Resource temporarily unavailable|Permission denied|Read-only file system|Input/output error"
    r"|pre-existing shared memory|error while loading shared libraries|out of memory|^Traceback",
    re.MULTILINE | re.IGNORECASE,
)
# How Redis, PostgreSQL and PgBouncer report that they reject a setting.
_SETTING_REJECTED = re.compile(
    r"FATAL CONFIG FILE ERROR|invalid value for parameter|unrecognized configuration parameter"
    r"|cannot load config file"
)


class ServerProcess(ABC):
    ready_line: ClassVar[str]

    def __init__(
        self,
        name: str,
        runtime_type: type[ServerRuntime],
        launch_config: LaunchConfig,
        context: StoreContext,
        *,
        is_user_configured: bool,
        simulate_disk: bool,
    ) -> None:
        """`is_user_configured` means that the scenario's settings may be the cause of a failed start."""
        self.name = name
        self._is_user_configured = is_user_configured
        self._context = context
        self._control_count = 0
        self._log = context.open_log(name)
        self._log_tail: deque[str] = deque(maxlen=12)
        self._partial_line = b""
        self._disk_full_line: str | None = None
        self._output_received = asyncio.Event()
        self._ready_or_exited = asyncio.Event()
        self._start_lock = asyncio.Lock()
        self._has_served = False
        self._is_decommissioned = False
        self._stopped_by_harness = False  # since it last started
        self._freeze_tokens: set[object] = set()
        self._flush_delays: list[float] = []
        self.runtime = runtime_type(
            launch_config, context.temporary_directory / name, self._handle_output, simulate_disk
        )
        self.runtime.prepare_entry = lambda: context.prepare_entry(name)

    @abstractmethod
    async def check_health(self) -> None:
        """Raise Unavailable unless the port serves, and it is this server that does."""

    @abstractmethod
    async def disconnect(self) -> None:
        """Close the harness's own connection."""

    async def request_shutdown(self) -> None:
        await self.runtime.send_signal(signal.SIGTERM)

    def handle_log_line(self, line: str) -> None:  # noqa: B027
        """Called with each line of the log."""

    @property
    def port(self) -> int:
        return self.runtime.port

    @property
    def is_serving(self) -> bool:
        return self.runtime.is_running and not (self._freeze_tokens or self._start_lock.locked())

    async def start(self) -> None:
        async with self._start_lock:
            self.check_disk_space()
            if self.runtime.is_running or self._is_decommissioned:
                return
            self._stopped_by_harness = False
            if (exit_code := await self._launch()) is not None:
                await self._diagnose_start_failure(exit_code)
            self._has_served = True

    async def stop(self) -> None:
        self._stopped_by_harness = True
        await self.request_shutdown()
        try:
            async with asyncio.timeout(SERVER_TIMEOUT):
                await self.runtime.wait()
        except TimeoutError:
            raise self.build_unavailable_error(f"did not shut down within {SERVER_TIMEOUT:g}s") from None
        self._freeze_tokens.clear()

    async def kill(self) -> None:
        self._stopped_by_harness = True
        await self.runtime.kill()
        self._freeze_tokens.clear()

    async def decommission(self) -> None:
        """Kill the server, and prevent a fault that heals later from restarting it."""
        self._is_decommissioned = True
        await self.kill()

    async def cut_power(self) -> None:
        self._stopped_by_harness = True
        await self.runtime.cut_power()
        self._freeze_tokens.clear()

    async def freeze(self) -> Undo:
        token = object()
        if self.runtime.is_running:
            self._freeze_tokens.add(token)
            await self.runtime.freeze()

        async def thaw() -> None:
            if token in self._freeze_tokens:
                self._freeze_tokens.remove(token)
                if not self._freeze_tokens:
                    await self.runtime.thaw()

        return thaw

    async def slow_disk(self, delay: float) -> Undo:
        self._flush_delays.append(delay)
        self.runtime.set_flush_delay(max(self._flush_delays))

        async def undo() -> None:
            self._flush_delays.remove(delay)
            self.runtime.set_flush_delay(max(self._flush_delays, default=0))

        return undo

    async def close(self) -> None:
        self._stopped_by_harness = True
        try:
            await self.disconnect()
        finally:
            await self.runtime.close()

    async def wait_until(self, description: str, predicate: Callable[[], Awaitable[object]]) -> None:
        """Wait until `predicate` is true. It is checked on log output, and polled for unlogged changes."""
        interval = 0.002
        try:
            async with asyncio.timeout(SERVER_TIMEOUT):
                while not await predicate():
                    await _wait_for_event(self._output_received, interval)
                    interval = min(interval * 1.5, 0.05)
        except TimeoutError:
            raise self.build_unavailable_error(f"did not {description} within {SERVER_TIMEOUT:g}s") from None

    def check_disk_space(self) -> None:
        """Raise Unavailable if the disk was full, since a loss then says nothing about the fault."""
        if self._disk_full_line:
            raise Unavailable(
                f"{self.name} ran out of disk space; free some, or set TMPDIR. "
                f"Its log has: {self._disk_full_line}"
            )

    def build_unavailable_error(self, description: str) -> Unavailable:
        return Unavailable(f"{self.name} {description}. Its log ends:\n{self._format_log_tail()}")

    async def _wait_until_serving(self) -> None:
        # The scenario's log level may hide the line, so the port is also polled.
        interval, last_error = 0.25, "no answer"
        try:
            async with asyncio.timeout(SERVER_TIMEOUT):
                while True:
                    await _wait_for_event(self._ready_or_exited, interval)
                    try:
                        if self.runtime.is_running:
                            await self.check_health()
                        return
                    except Unavailable as error:
                        interval, last_error = 0.05, str(error)
                    # After a restart, the app's clients may take every connection first.
                    if self._has_served and _CONNECTION_LIMIT.search(last_error):
                        return
        except TimeoutError:
            raise self.build_unavailable_error(
                f"did not serve within {SERVER_TIMEOUT:g}s ({last_error})"
            ) from None

    async def _launch(self) -> int | None:
        """Start the process, and wait until it serves. Returns its exit code if it exits by itself first."""
        self._log_tail.clear()
        self._ready_or_exited.clear()
        await self.disconnect()
        try:
            await self.runtime.start()
        except OSError as error:
            raise Unavailable(f"this machine could not start {self.name}: {error}") from error
        exited = asyncio.ensure_future(self.runtime.wait())
        exited.add_done_callback(lambda _: self._ready_or_exited.set())
        try:
            await self._wait_until_serving()
            # Another fault may have ended it meanwhile, and will start it again.
            return None if self.runtime.is_running or self._stopped_by_harness else await exited
        finally:
            exited.cancel()

    async def _diagnose_start_failure(self, exit_code: int) -> None:
        """Raise the error that the evidence supports. Returns only if the failure does not recur.

        The data or the settings are the cause only if a control server, which differs in nothing else, does
        start, and this server then fails again.
        """
        self._raise_if_machine_failed(exit_code)
        failure = f"exited with status {exit_code} before it served"
        launch_config: LaunchConfig | None = None
        if self._has_served:
            control_name = "a control server with the same settings and fresh data"
            launch_config = self.runtime.launch_config if self.runtime.launch_config.stores_data else None
        elif self._is_user_configured:
            if _SETTING_REJECTED.search(self._format_log_tail()):
                raise self._create_settings_error()
            control_name = "a control server without the scenario's settings"
            launch_config = self.runtime.launch_config.remove_settings()
        if launch_config is None:
            raise self.build_unavailable_error(failure)
        try:
            await self._run_control_server(launch_config)
        except Unavailable as error:
            reason = f"{failure}, and the cause is unknown: {control_name} did not start either"
            raise self.build_unavailable_error(reason) from error
        if self._stopped_by_harness or (second_exit_code := await self._launch()) is None:
            return
        self._raise_if_machine_failed(second_exit_code)
        if not self._has_served:
            raise self._create_settings_error()
        raise StoreRestartError(
            f"{self.name} will not start again, although {control_name} does. "
            f"Its log ends:\n{self._format_log_tail()}"
        )

    def _raise_if_machine_failed(self, exit_code: int) -> None:
        self.check_disk_space()
        if self.runtime.discard_if_damaged():
            raise self.build_unavailable_error(
                "did not start, because its cached files are damaged. Run again to renew them"
            )
        # A control server has less data, and so may start where this one lacks memory or descriptors.
        if exit_code == -signal.SIGKILL or _MACHINE_ERROR.search(self._format_log_tail()):
            raise self.build_unavailable_error("could not start on this machine")
        try:
            self.runtime.check_port()
        except OSError as error:
            raise self.build_unavailable_error(
                f"could not start on port {self.port}: {error.strerror}"
            ) from error

    async def _run_control_server(self, launch_config: LaunchConfig) -> None:
        # On a port of its own: on this server's, it would accept the app's jobs and empty a replica.
        self._control_count += 1
        name, runtime = f"{self.name}-control-{self._control_count}", self.runtime
        control = type(self)(
            name,
            type(runtime),
            launch_config,
            self._context,
            is_user_configured=False,
            simulate_disk=runtime.simulate_disk,
        )
        try:
            await control.start()
        finally:
            await control.close()

    def _create_settings_error(self) -> BadInput:
        return BadInput(
            f"{self.name} does not start with the scenario's settings. "
            f"Its log ends:\n{self._format_log_tail()}"
        )

    def _format_log_tail(self) -> str:
        return "\n".join(mask_secrets(line)[:500] for line in self._log_tail)

    def _handle_output(self, data: bytes) -> None:
        self._log.write(data)
        *lines, rest = (self._partial_line + data).split(b"\n")
        self._partial_line = rest[: limits.LINE_BYTES]
        for line in filter(None, (raw.decode(errors="replace").rstrip() for raw in lines)):
            self._log_tail.append(line)
            if self.ready_line in line:
                self._ready_or_exited.set()
            if _DISK_FULL.search(line):
                self._disk_full_line = mask_secrets(line)[:500]
            self.handle_log_line(line)
        self._output_received.set()


async def _wait_for_event(event: asyncio.Event, timeout: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
    event.clear()
