"""A command that is run repeatedly for its output."""

import asyncio
import signal
import sys
from collections.abc import Callable
from functools import partial

from queuequake import limits
from queuequake.platform.processes import Process
from queuequake.trial.commands.runner import (
    STEP_TIMEOUT,
    CommandError,
    CommandRunner,
    Runnable,
    build_entry_point,
)

_END_MARKER = b"\0end\0"


class QueryCommand:
    """A function keeps its process between runs, since a fork costs several times as much as a query."""

    def __init__(self, runner: CommandRunner, name: str, command: Runnable) -> None:
        self._runner = runner
        self._name = name
        entry_point = build_entry_point(command)
        self._is_persistent = callable(entry_point)
        self._entry_point = partial(_serve_queries, entry_point) if callable(entry_point) else entry_point
        self._process: Process | None = None
        self._ports: dict[str, int] = {}
        self._output = bytearray()
        self._done = asyncio.Event()

    async def read_lines(self) -> list[str]:
        """Raises CommandError."""
        ports = self._runner.get_store_ports()
        if self._process and self._ports != ports:
            await self._process.kill()
        self._output.clear()
        self._done.clear()
        if not (self._process and self._process.is_alive):
            self._ports = ports
            self._process = self._runner.start_process(
                self._name, self._entry_point, stdout=self._read_output, stdin=self._is_persistent
            )
            self._process.on_exit = lambda _: self._done.set()
        self._process.write_line(b"\n")
        try:
            await self._runner.wait_for_success(self._process, STEP_TIMEOUT, self._done)
        except CommandError:
            self._runner.get_log(self._name).write(
                b"".join(self._output[-limits.LINE_BYTES :].splitlines(keepends=True)[-15:])
            )
            if len(self._output) <= limits.LISTING_BYTES:
                raise
        # Even after a successful exit, since the rest of its output was dropped.
        if len(self._output) > limits.LISTING_BYTES:
            await self._process.kill()
            raise CommandError(f"printed over the limit of {limits.LISTING_BYTES >> 20} MiB")
        text = self._output.removesuffix(_END_MARKER).decode("utf-8-sig", "replace")
        return [line for raw_line in text.split("\n") if (line := raw_line.strip())]

    def _read_output(self, data: bytes) -> None:
        assert self._process
        if len(self._output) > limits.LISTING_BYTES:
            self._process.send_signal(signal.SIGKILL)
            return
        self._output += data
        if self._is_persistent and self._output.endswith(_END_MARKER):
            self._done.set()


def _serve_queries(function: Callable[[], object]) -> None:
    for _ in sys.stdin:
        function()
        print(end=_END_MARKER.decode(), flush=True)
