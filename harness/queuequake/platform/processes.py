"""Child processes on the event loop: a program or a forked function, with its whole tree."""

import asyncio
import fcntl
import gc
import os
import signal
import sys
import termios
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from queuequake.platform import linux, process_trees

type ProcessEntryPoint = Sequence[str] | Callable[[], object]
type OutputCallback = Callable[[bytes], object]

# In a subreaper, any child that is not in this set is an orphan.
_tracked_pids: set[int] = set()
_is_subreaper = False


def adopt_orphans() -> None:
    """Become a subreaper, so that a child's orphaned descendants are killed when it exits."""
    global _is_subreaper
    linux.become_subreaper()
    _is_subreaper = True


class Process:
    """A child in a session of its own, which dies with this process.

    `output` gets its stderr, and its stdout unless `stdout` takes that. `user` is a uid and gid to drop
    to. `before_exec` runs in the child after that, with `keep_fds` still open.
    """

    def __init__(
        self,
        target: ProcessEntryPoint,
        *,
        env: Mapping[str, str],
        output: OutputCallback,
        stdout: OutputCallback | None = None,
        stdin: bool = False,
        cwd: str | Path | None = None,
        user: tuple[int, int] | None = None,
        before_exec: Callable[[], object] | None = None,
        keep_fds: Collection[int] = (),
        keep_orphans: bool = False,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._keep_orphans = keep_orphans
        self._readers: dict[int, OutputCallback] = {}
        self._exited = asyncio.Event()
        self.exit_code: int | None = None
        self.was_killed = False
        self.on_exit: Callable[[int], object] | None = None
        self._stdin: int | None
        child_in, self._stdin = os.pipe() if stdin else (os.open(os.devnull, os.O_RDONLY), None)
        child_err = self._open_output_pipe(output)
        child_out = self._open_output_pipe(stdout) if stdout else child_err
        parent_pid = os.getpid()
        # A signal between the fork and the child's own handlers would be taken for the parent's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self.pid = os.fork()
            if not self.pid:
                _run_child(
                    target,
                    (child_in, child_out, child_err),
                    keep_fds,
                    env,
                    cwd,
                    user,
                    before_exec,
                    parent_pid,
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _tracked_pids.add(self.pid)
        for fd in {child_in, child_out, child_err}:
            os.close(fd)
        if self._stdin is not None:
            os.set_blocking(self._stdin, False)
        self._pidfd = linux.pidfd_open(self.pid)
        self._loop.add_reader(self._pidfd, self._reap)

    @property
    def is_alive(self) -> bool:
        return self.exit_code is None

    async def wait(self) -> int:
        """The exit code, negative for a signal. By then all its output has been read."""
        await self._exited.wait()
        assert self.exit_code is not None
        return self.exit_code

    def write_line(self, line: bytes) -> None:
        """Write a short line to stdin. A child that does not read it just never answers."""
        if self._stdin is not None:
            with suppress(BrokenPipeError, BlockingIOError):
                os.write(self._stdin, line)

    def has_unread_input(self) -> bool:
        """Whether the child has yet to read something that was written to its stdin."""
        return self._stdin is not None and any(fcntl.ioctl(self._stdin, termios.FIONREAD, bytes(4)))

    def list_process_tree(self) -> list[int]:
        return process_trees.list_tree(self.pid) if self.is_alive else []

    def send_signal(self, number: int) -> None:
        if self.is_alive:
            process_trees.signal_processes([self.pid], number)

    def freeze(self) -> None:
        if self.is_alive:
            process_trees.stop_tree(self.pid)

    def thaw(self) -> None:
        process_trees.signal_processes(reversed(self.list_process_tree()), signal.SIGCONT)

    async def kill(self) -> None:
        """Stop the whole tree and then SIGKILL it, so that no member observes another's exit."""
        if self.is_alive:
            self.was_killed, self._keep_orphans = True, False
            process_trees.signal_processes(reversed(process_trees.stop_tree(self.pid)), signal.SIGKILL)
        await self.wait()

    def _open_output_pipe(self, reader: OutputCallback) -> int:
        read_fd, write_fd = os.pipe()
        os.set_blocking(read_fd, False)
        self._readers[read_fd] = reader
        self._loop.add_reader(read_fd, self._read_output, read_fd)
        return write_fd

    def _read_output(self, fd: int) -> None:
        try:
            data = os.read(fd, 1 << 20)
        except BlockingIOError:
            return
        if data:
            self._readers[fd](data)
        else:
            self._loop.remove_reader(fd)
            os.close(fd)
            del self._readers[fd]

    def _reap(self) -> None:
        self._loop.remove_reader(self._pidfd)
        os.close(self._pidfd)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        _tracked_pids.discard(self.pid)
        if _is_subreaper and self._keep_orphans:
            _tracked_pids.update(linux.list_children(os.getpid()))
        elif _is_subreaper:
            process_trees.reap_children(excluded_pids=_tracked_pids)
        if exit_code:
            linux.remove_shared_memory({self.pid})
        for fd in list(self._readers):
            self._read_output(fd)
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None
        self.exit_code = exit_code
        self._exited.set()
        if self.on_exit:
            self.on_exit(exit_code)


def _run_child(
    target: ProcessEntryPoint,
    streams: tuple[int, int, int],
    keep_fds: Collection[int],
    env: Mapping[str, str],
    cwd: str | Path | None,
    user: tuple[int, int] | None,
    before_exec: Callable[[], object] | None,
    parent_pid: int,
) -> NoReturn:
    exit_code = 1
    try:
        # Collecting the parent's garbage would close descriptors whose numbers are in use again.
        gc.freeze()
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        # os.closerange may try every number up to the limit, which is a billion in some containers.
        for fd in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *keep_fds}:  # noqa: PTH208
            with suppress(OSError):
                os.close(fd)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
        sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
        if cwd:
            os.chdir(cwd)
        # Its orphans stay in its tree, so that a kill reaches a child that has daemonized.
        linux.become_subreaper()
        if user:
            os.setgroups([])
            os.setgid(user[1])
            os.setuid(user[0])
        # After the change of user, which clears it.
        linux.set_parent_death_signal(signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)
        if before_exec:
            before_exec()
        if not callable(target):
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            try:
                os.execve(target[0], list(target), env)
            except OSError as error:
                sys.exit(f"cannot run {target[0]}: {error.strerror}")
        for name in os.environ.keys() - env.keys():
            del os.environ[name]
        os.environ.update(env.items() - os.environ.items())
        target()
        exit_code = 0
    except SystemExit as exit_request:
        exit_code = (
            exit_request.code if isinstance(exit_request.code, int) else int(exit_request.code is not None)
        )
        if isinstance(exit_request.code, str):
            print(exit_request.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
        os._exit(exit_code)
