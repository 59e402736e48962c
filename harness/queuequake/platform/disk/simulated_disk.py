"""A data directory whose flushes this process answers, so that it knows what is durable."""

import asyncio
import errno
import os
import socket
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queuequake.errors import Unavailable
from queuequake.platform.disk import seccomp
from queuequake.platform.disk.blocks import BlockStore
from queuequake.platform.disk.durable_state import DurableState, WritebackSnapshot
from queuequake.platform.disk.inodes import InodeTable
from queuequake.platform.disk.namespace import UndoLog
from queuequake.platform.disk.rollback import roll_back
from queuequake.platform.disk.writeback import Writeback, WritebackIntervals
from queuequake.platform.linux import use_filesystem_ids
from queuequake.platform.processes import Process, ProcessEntryPoint

type UserIds = tuple[int, int] | None


@dataclass(eq=False)
class _DelayedFlush:
    listener: seccomp.SeccompListener
    call: seccomp.SyscallNotification
    undo: UndoLog


class SimulatedDisk:
    """What is in `directory` at first is not durable until `sync`.

    `shadow_directory` is for internal use, outside `directory` on the same filesystem. `append_only`
    lists the suffixes of files that are never overwritten, such as `.aof`: a flush reads only their new
    bytes. A server waits in each flush until this event loop runs, so never block on one.
    """

    def __init__(
        self,
        directory: Path,
        shadow_directory: Path,
        *,
        append_only: Collection[str] = (),
        intervals: WritebackIntervals | None = None,
    ) -> None:
        shadow_directory.mkdir(parents=True, exist_ok=True)
        self._loop = asyncio.get_running_loop()
        self._inodes = InodeTable(str(directory.resolve()), shadow_directory.resolve())
        self._blocks = BlockStore(shadow_directory)
        self._durable_state = DurableState(self._inodes, self._blocks, append_only)
        self._processes: list[Process] = []
        self._watched: set[socket.socket | seccomp.SeccompListener] = set()
        self._delayed_flushes: deque[_DelayedFlush] = deque()
        self._delay = 0.0
        self.delayed_fsync_count = 0
        self._is_powered = True
        self._failure_reason: str | None = None  # why the durable state cannot be trusted
        self._writeback = Writeback(
            self._inodes,
            self._durable_state,
            intervals or WritebackIntervals(),
            self._commit_snapshot,
            self._catch_errors,
        )
        self._writeback.start()

    def spawn(
        self,
        target: ProcessEntryPoint,
        *,
        before_exec: Callable[[], object] = lambda: None,
        keep_fds: Collection[int] = (),
        user: UserIds = None,
        **keywords: Any,
    ) -> Process:
        """Start a process on this disk. The keywords are those of `Process`."""
        parent_socket, child_socket = socket.socketpair()

        def prepare() -> None:
            before_exec()
            seccomp.install_flush_filter(child_socket)

        self._watch_source(parent_socket, self._accept_listener, user)
        with child_socket:
            kept_fds = {child_socket.fileno(), *keep_fds}
            process = Process(target, before_exec=prepare, keep_fds=kept_fds, user=user, **keywords)
        self._processes = [*(earlier for earlier in self._processes if earlier.is_alive), process]
        return process

    async def sync(self) -> None:
        """Make durable all that is in the directory now."""
        self._finish_all_flushes()
        with self._catch_errors():
            self._writeback.start()
            self._durable_state.flush_all()
            self._durable_state.release_deleted()
        self._raise_if_failed()

    async def cut_power(self) -> None:
        """Kill what was spawned, and restore what was durable at the moment of the call."""
        self._is_powered = False
        self._writeback.stop()
        while self._delayed_flushes:
            for step in reversed(self._delayed_flushes.pop().undo):
                step()
        # Stop all processes before any is killed, and before the next iteration of the event loop.
        for process in self._processes:
            process.freeze()
        for process in self._processes:
            await process.kill()
        self._close_sources()
        self._is_powered = True
        with self._catch_errors():
            roll_back(self._inodes.root, self._inodes, self._durable_state.durable_namespace)
            self._writeback.start()
            self._durable_state.release_deleted()
        self._raise_if_failed()

    def set_flush_delay(self, delay: float) -> None:
        """Make each flush take `delay` seconds from now on. With 0, those under way end too."""
        self._delay = delay
        if not delay:
            self._finish_all_flushes()

    def close(self) -> None:
        """Release the directory. End its processes first: their later flushes fail."""
        self._finish_all_flushes()
        self._close_sources()
        self._writeback.close()
        self._inodes.close()
        self._blocks.close()

    def _watch_source[T: socket.socket | seccomp.SeccompListener](
        self, source: T, read: Callable[[T, UserIds], None], user: UserIds
    ) -> None:
        self._watched.add(source)
        self._loop.add_reader(source.fileno(), read, source, user)

    def _close_source(self, source: socket.socket | seccomp.SeccompListener) -> None:
        self._watched.remove(source)
        self._loop.remove_reader(source.fileno())
        source.close()

    def _close_sources(self) -> None:
        for source in list(self._watched):
            self._close_source(source)

    def _accept_listener(self, channel: socket.socket, user: UserIds) -> None:
        if listener := seccomp.SeccompListener.accept(channel):
            self._watch_source(listener, self._handle_call, user)
        self._close_source(channel)

    def _handle_call(self, listener: seccomp.SeccompListener, user: UserIds) -> None:
        try:
            call = listener.receive()
        except EOFError:
            self._close_source(listener)
            return
        if not call or not self._is_powered:
            return
        undo = None
        with self._catch_errors():
            undo = self._record_flush(call, user)
        if undo is None:
            listener.continue_syscall(call)
        elif self._delay:
            self.delayed_fsync_count += 1
            self._delayed_flushes.append(flush := _DelayedFlush(listener, call, undo))
            self._loop.call_later(self._delay, self._finish_flushes_through, flush)
        else:
            listener.return_success(call)
            with self._catch_errors():
                self._durable_state.release_deleted()

    def _record_flush(self, call: seccomp.SyscallNotification, user: UserIds) -> UndoLog | None:
        if call.name in seccomp.FLUSHING_FLAGS:
            self._failure_reason = (
                f"the server asked for synchronous writes in {call.name}(), as with O_DSYNC, and those "
                "cannot be tracked. Choose a setting that calls fsync or fdatasync"
            )
            return None
        if call.name in ("sync", "syncfs"):
            return self._durable_state.flush_all()
        try:
            with use_filesystem_ids(*user) if user else nullcontext():
                status, path = os.stat(call.file), os.readlink(call.file)  # noqa: PTH115, PTH116
        except FileNotFoundError, ProcessLookupError:  # a bad descriptor, or a caller that was killed
            return None
        return self._durable_state.flush(status, path)

    def _commit_snapshot(self, snapshot: WritebackSnapshot) -> None:
        undo = self._durable_state.commit_snapshot(snapshot)
        if self._delayed_flushes:
            # A slow disk completes its writes in order, so this one is durable only with the last flush.
            self._delayed_flushes[-1].undo += undo
        else:
            self._durable_state.release_deleted()

    def _finish_flushes_through(self, last: _DelayedFlush) -> None:
        # In order: a later flush builds on the earlier ones, which can then no longer be undone.
        while last in self._delayed_flushes:
            flush = self._delayed_flushes.popleft()
            if flush.listener in self._watched:
                flush.listener.return_success(flush.call)

    def _finish_all_flushes(self) -> None:
        if self._delayed_flushes:
            self._finish_flushes_through(self._delayed_flushes[-1])

    @contextmanager
    def _catch_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_fd_limit = error.errno == errno.EMFILE
            remedy = "Raise `ulimit -n`" if is_fd_limit else "Point TMPDIR at a local disk with free space"
            self._failure_reason = f"its files could not be tracked ({error}). {remedy}"

    def _raise_if_failed(self) -> None:
        if self._failure_reason:
            raise Unavailable(f"a power cut cannot be simulated: {self._failure_reason}")
