"""What every subsystem of a trial needs: the clock, the recorder, the task group and the logs."""

import asyncio
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, BinaryIO

from queuequake.errors import BadInput, Unavailable
from queuequake.history.events import ErrorRecorded
from queuequake.platform.logs import ProcessLog
from queuequake.platform.secrets import mask_secrets
from queuequake.trial.clock import TrialClock
from queuequake.trial.recorder import Recorder


class _TrialFinishedError(Exception):
    """Raised inside the task group, to cancel the tasks that are left."""


class TrialContext:
    def __init__(self, history: BinaryIO, log_directory: Path) -> None:
        self.clock = TrialClock()
        self._finished = asyncio.Event()
        self.recorder = Recorder(history, on_write_error=self._finished.set)
        self.record_event = self.recorder.record_event
        self.logs: dict[str, ProcessLog] = {}
        self._log_directory = log_directory
        self._task_group: asyncio.TaskGroup | None = None
        self.state_version = 0

    def invalidate_snapshot(self) -> None:
        """Call when a job, an actor or a fault has changed, so that an earlier inspection is out of date."""
        self.state_version += 1
        self.clock.notify_waiters()

    def get_log(self, name: str) -> ProcessLog:
        if name not in self.logs:
            self.logs[name] = ProcessLog(self._log_directory / f"{name}.log")
        return self.logs[name]

    async def run_tasks(self, main: Coroutine[Any, Any, None], on_finish: Callable[[], object]) -> None:
        """Run until `main` returns, a task raises or the trial is aborted, and cancel every task."""
        try:
            async with asyncio.TaskGroup() as self._task_group:
                self.start_task(main).add_done_callback(lambda _: self._finished.set())
                try:
                    await self._finished.wait()
                finally:
                    self._task_group = None
                    on_finish()
                raise _TrialFinishedError
        except* _TrialFinishedError:
            pass
        except* Exception as errors:
            self._record_exception(errors.exceptions[0])

    def start_task[T](self, work: Coroutine[Any, Any, T], *, eager: bool = False) -> asyncio.Future[T]:
        """If `work` raises, the trial ends as inconclusive. Once the trial has ended, it is not run."""
        if self._task_group:
            # The group also refuses tasks between another task's exception and the end of `run_tasks`.
            try:
                return self._task_group.create_task(work, eager_start=eager)
            except RuntimeError:
                pass
        work.close()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        future.cancel()
        return future

    def record_error(self, reason: str, log: ProcessLog | None = None) -> None:
        """Make the trial inconclusive, and let it go on."""
        self.record_event(
            ErrorRecorded(self.clock.now(), mask_secrets(reason), log.get_tail() if log else "")
        )

    def abort_trial(self, reason: str, log: ProcessLog | None = None) -> None:
        if not self._finished.is_set():
            self._finished.set()
            self.record_error(reason, log)

    def abort_on_exception(self, error: BaseException) -> None:
        if not self._finished.is_set():
            self._finished.set()
            self._record_exception(error)

    def _record_exception(self, error: BaseException) -> None:
        if isinstance(error, Unavailable | BadInput):
            reason, details = str(error), ""
        else:
            reason = f"the harness failed: {type(error).__name__}: {error}"
            # The machine's own limits, such as a full disk, need no traceback.
            details = "" if isinstance(error, OSError) else "".join(traceback.format_exception(error)[-6:])
        is_bad_input = isinstance(error, BadInput)
        self.record_event(
            ErrorRecorded(self.clock.now(), mask_secrets(reason), mask_secrets(details), is_bad_input)
        )
