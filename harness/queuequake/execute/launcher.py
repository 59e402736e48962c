"""The process that forks the trials, and cleans up after them however the run ends.

It is a fresh interpreter, so that nothing of the caller's (threads, pytest's capture, patched modules) is
inherited by a trial. It has a session of its own, and shuts down at EOF on its socket.
"""

import gc
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import NoReturn

from queuequake.execute.temporary_directory import TrialDirectory, remove_abandoned_directories
from queuequake.platform import linux, process_trees
from queuequake.platform.sandbox.handler import Handler
from queuequake.platform.sandbox.probe import get_unavailable_reason
from queuequake.platform.sandbox.supervisor import fork_supervised
from queuequake.trial.run import run_trial
from queuequake.trial.spec import TrialSpec

# For a trial to remove its containers; one on processes needs a few milliseconds.
_SHUTDOWN_TIMEOUT = 30.0
# Trials that are all busy at once evict each other from the processor's caches, and each costs up to twice
# as much. So the next starts only when an earlier one becomes idle.
_MAX_BUSY_TRIALS = (os.process_cpu_count() or 1) + 1


@dataclass
class RunningTrial:
    trial_id: int
    pid: int  # of the supervisor, if the trial has one
    temporary_directory: TrialDirectory


class Launcher:
    def __init__(self, caller: Connection) -> None:
        self._caller = caller
        self._running: dict[int, RunningTrial] = {}  # by pidfd
        self._queued: dict[int, TrialSpec] = {}  # by trial id
        self._busy_pipes: set[int] = set()  # a trial closes its pipe when it becomes idle or ends

    def serve(self) -> None:
        try:
            while True:
                for ready in wait([self._caller, *self._running, *self._busy_pipes]):
                    if not isinstance(ready, int):
                        self._handle_request(*self._caller.recv())
                    elif ready in self._running:
                        self._caller.send(self._reap_trial(ready))
                    else:
                        self._busy_pipes.remove(ready)
                        os.close(ready)
                while self._queued and len(self._busy_pipes) < _MAX_BUSY_TRIALS:
                    self._start_trial(next(iter(self._queued)))
        except EOFError, ConnectionError:
            pass
        finally:
            self._shut_down()

    def _handle_request(self, trial_id: int, spec: TrialSpec | None) -> None:
        if spec:
            self._queued[trial_id] = spec
        elif self._queued.pop(trial_id, None):
            self._caller.send(("ended", trial_id, "the trial was cancelled"))
        else:
            process_trees.signal_processes(
                [trial.pid for trial in self._running.values() if trial.trial_id == trial_id], signal.SIGTERM
            )

    def _start_trial(self, trial_id: int) -> None:
        spec = self._queued.pop(trial_id)
        try:
            _preload_modules(spec.setup.list_preload_modules())
            self._fork_trial(trial_id, spec)
        except (OSError, ImportError) as error:
            self._caller.send(("ended", trial_id, f"the trial could not be started: {error}"))

    def _fork_trial(self, trial_id: int, spec: TrialSpec) -> None:
        handlers = spec.setup.create_sandbox_handlers()
        if handlers is not None and get_unavailable_reason():
            handlers = None
        directory = TrialDirectory()
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM,))
        try:
            read_fd, write_fd = os.pipe()
            self._busy_pipes.add(read_fd)
            with os.fdopen(write_fd, "wb") as busy_pipe:
                if not (pid := os.fork()):
                    self._run_child(trial_id, spec, directory, busy_pipe.close, handlers)
            self._running[linux.pidfd_open(pid)] = RunningTrial(trial_id, pid, directory)
        except OSError:
            directory.remove()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM,))

    def _run_child(
        self,
        trial_id: int,
        spec: TrialSpec,
        directory: TrialDirectory,
        on_cpu_idle: Callable[[], None],
        handlers: list[Handler] | None,
    ) -> NoReturn:
        exit_code = 1
        try:
            linux.set_parent_death_signal(signal.SIGTERM)
            gc.enable()
            # The supervisor's copy of the pipe must not keep the trial counted as busy.
            sandbox = None if handlers is None else fork_supervised(handlers, in_supervisor=on_cpu_idle)
            run_trial(
                spec,
                directory.path,
                on_cpu_idle,
                lambda lines: self._caller.send(("holding", trial_id, lines)),
                sandbox,
            )
            exit_code = 0
        except BaseException as error:
            with suppress(OSError):
                self._caller.send(
                    ("failed", trial_id, f"the harness failed: {type(error).__name__}: {error}")
                )
        finally:
            directory.remove()
            os._exit(exit_code)

    def _reap_trial(self, pidfd: int) -> tuple[str, int, str | None]:
        ended = self._running.pop(pidfd)
        os.close(pidfd)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(ended.pid, 0)[1])
        process_trees.reap_children(excluded_pids=[trial.pid for trial in self._running.values()])
        ended.temporary_directory.remove()
        return (
            "ended",
            ended.trial_id,
            f"the trial's process was ended by signal {-exit_code}" if exit_code < 0 else None,
        )

    def _shut_down(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        process_trees.signal_processes([trial.pid for trial in self._running.values()], signal.SIGTERM)
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
        while self._running:
            if not (ended := wait(list(self._running), deadline - time.monotonic())):
                process_trees.signal_processes(
                    [trial.pid for trial in self._running.values()], signal.SIGKILL
                )
            for pidfd in ended:
                assert isinstance(pidfd, int)
                self._reap_trial(pidfd)
        process_trees.reap_children()


def _preload_modules(modules: Iterable[str]) -> None:
    for module in modules:
        # The children use `resolve_name` too, so its regular expression is compiled only once.
        pkgutil.resolve_name(f"{module}:")
    # Garbage collection in the children would touch, and so copy, every page of these modules.
    gc.freeze()


def main(socket_fd: int) -> None:
    linux.become_subreaper()
    linux.raise_open_file_limit()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    remove_abandoned_directories()
    Launcher(Connection(socket_fd)).serve()
    # The caller waits for this process, and there is nothing to finalise.
    os._exit(0)
