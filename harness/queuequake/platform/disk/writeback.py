"""What Linux writes without being asked: ext4's journal commits, and the writeback of dirty pages.

A change is copied shortly after it is made, and the copy is committed only when the kernel must have
written it. No timer runs while nothing changes.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from queuequake.platform.disk.changes import ChangeWatcher
from queuequake.platform.disk.durable_state import DurableState, WritebackSnapshot
from queuequake.platform.disk.inodes import FileInode, InodeTable


@dataclass(frozen=True, kw_only=True)
class WritebackIntervals:
    """In seconds. The defaults are the kernel's."""

    commit: float = 5.0  # ext4's `commit` mount option
    dirty_expire: float = 30.0  # vm.dirty_expire_centisecs
    dirty_writeback: float = 5.0  # vm.dirty_writeback_centisecs

    @property
    def content_delay(self) -> float:
        """A page expires, the flusher wakes up, and the journal commits the file's new size and extents."""
        return self.dirty_expire + self.dirty_writeback + self.commit

    @property
    def sampling_delay(self) -> float:
        """From a change to the snapshot of the directory entries."""
        return self.commit / 5


class Writeback:
    def __init__(
        self,
        inodes: InodeTable,
        durable_state: DurableState,
        intervals: WritebackIntervals,
        commit: Callable[[WritebackSnapshot], object],
        catch_errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`commit` is called with each snapshot that is due. Timers run inside `catch_errors`."""
        self._loop = asyncio.get_running_loop()
        self._watcher = ChangeWatcher(inodes)
        self._durable_state = durable_state
        self._intervals = intervals
        self._commit = commit
        self._catch_errors = catch_errors
        self._timers: set[asyncio.TimerHandle] = set()
        self._dirty_files: dict[FileInode, str] = {}

    def start(self) -> None:
        """Track the changes from now on, and discard the earlier ones."""
        self.stop()
        self._durable_state.discard_snapshots()
        self._watcher.reset()
        self._wait_for_changes()

    def stop(self) -> None:
        self._loop.remove_reader(self._watcher.fileno())
        while self._timers:
            self._timers.pop().cancel()
        self._dirty_files.clear()

    def close(self) -> None:
        self.stop()
        self._watcher.close()

    def _wait_for_changes(self) -> None:
        self._loop.add_reader(self._watcher.fileno(), self._schedule_sampling)

    def _schedule_sampling(self) -> None:
        # Events accumulate in the kernel meanwhile, so a server's writes do not each wake this process.
        self._loop.remove_reader(self._watcher.fileno())
        self._schedule(self._intervals.sampling_delay, self._sample_entries)

    def _sample_entries(self) -> None:
        changes = self._watcher.collect_changes()
        if changes.directories:
            # With auto_da_alloc, a file that replaces another is written before the rename is committed.
            snapshot = self._durable_state.take_snapshot(changes.directories, changes.replacements)
            self._schedule(self._intervals.commit, lambda: self._commit(snapshot))
        if changes.files and not self._dirty_files:
            delay = max(0, self._intervals.dirty_writeback - self._intervals.sampling_delay)
            self._schedule(delay, self._sample_content)
        self._dirty_files |= changes.files
        self._wait_for_changes()

    def _sample_content(self) -> None:
        files, self._dirty_files = self._dirty_files, {}
        snapshot = self._durable_state.take_snapshot((), files)
        self._schedule(self._intervals.content_delay, lambda: self._commit(snapshot))

    def _schedule(self, delay: float, callback: Callable[[], object]) -> None:
        def run_callback() -> None:
            self._timers.remove(timer)
            with self._catch_errors():
                callback()

        self._timers.add(timer := self._loop.call_later(delay, run_callback))
