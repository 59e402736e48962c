"""Which entries and files under the data directory have changed, by inotify(7)."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from queuequake.errors import Unavailable
from queuequake.platform.disk.inodes import DirectoryEntry, DirectoryInode, FileInode, InodeTable
from queuequake.platform.linux import check_errno, libc

_MODIFY, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x40, 0x80, 0x100, 0x200
_QUEUE_OVERFLOW, _IGNORED = 0x4000, 0x8000
_ADDED, _REMOVED = _MOVED_TO | _CREATE, _MOVED_FROM | _DELETE
_EVENT = struct.Struct("=iI4xI")  # watch descriptor, mask, length of the name


@dataclass
class ChangeSet:
    directories: set[DirectoryInode] = field(default_factory=set)  # whose entries changed
    files: dict[FileInode, str] = field(default_factory=dict)  # whose content may have changed, with the name
    replacements: dict[FileInode, str] = field(default_factory=dict)  # renamed over an existing file


class ChangeWatcher:
    """Its descriptor is readable while there are changes to collect."""

    def __init__(self, inodes: InodeTable) -> None:
        self._inodes = inodes
        try:
            self._fd = check_errno(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        except OSError as error:
            raise Unavailable(
                f"power loss needs an inotify instance for each server ({error.strerror}). "
                "Lower --parallel, or raise the sysctl fs.inotify.max_user_instances"
            ) from error
        self._directories: dict[int, DirectoryInode] = {}  # by watch descriptor
        self._names: dict[DirectoryInode, set[str]] = {}  # as of the last event

    def fileno(self) -> int:
        return self._fd

    def reset(self) -> None:
        """Discard the changes so far, and watch the directories that exist now."""
        for _ in self._read_events():
            pass
        self._directories.clear()
        self._names.clear()
        self._watch_tree(self._inodes.root, ChangeSet())

    def collect_changes(self) -> ChangeSet:
        changes = ChangeSet()
        changed: set[DirectoryEntry] = set()
        replaced: dict[DirectoryEntry, bool] = {}  # whether the file was modified after the rename
        for watch, mask, name in self._read_events():
            if mask & _QUEUE_OVERFLOW:
                self._watch_tree(self._inodes.root, changes)
            elif mask & _IGNORED:
                self._directories.pop(watch, None)
            elif directory := self._directories.get(watch):
                changed.add(link := (directory, name))
                if mask & _MODIFY:
                    if link in replaced:
                        replaced[link] = True
                    continue
                changes.directories.add(directory)
                replaced.pop(link, None)
                if mask & _MOVED_TO and name in self._names[directory]:
                    replaced[link] = False
                (self._names[directory].add if mask & _ADDED else self._names[directory].discard)(name)
        for directory, name in changed:
            inode = self._inodes.look_up(directory, name) if self._inodes.is_live(directory) else None
            if isinstance(inode, DirectoryInode) and inode not in self._names:
                self._watch_tree(inode, changes)
            elif isinstance(inode, FileInode):
                changes.files[inode] = name
                # A file that was modified since has newer content than the rename forced out. That content
                # is used only if the alternative is an empty file, which ext4 would not leave.
                is_modified = replaced.get((directory, name))
                if is_modified is not None and not (is_modified and inode.durable_content.size):
                    changes.replacements[inode] = name
        self._names = {directory: self._names[directory] for directory in self._directories.values()}
        return changes

    def close(self) -> None:
        os.close(self._fd)

    def _watch_tree(self, directory: DirectoryInode, changes: ChangeSet) -> None:
        """Watch `directory` and its subdirectories, and add all that they contain to `changes`."""
        path = f"/proc/self/fd/{directory.pin_fd}".encode()
        watch = check_errno(libc.inotify_add_watch(self._fd, path, _MODIFY | _ADDED | _REMOVED))
        entries = self._inodes.list_entries(directory)
        self._directories[watch], self._names[directory] = directory, set(entries)
        changes.directories.add(directory)
        for name, inode in entries.items():
            if isinstance(inode, DirectoryInode):
                self._watch_tree(inode, changes)
            else:
                changes.files[inode] = name

    def _read_events(self) -> Iterator[tuple[int, int, str]]:
        # One read takes the whole default queue of 16,384 events. A loop might never end on a busy server.
        with suppress(BlockingIOError):
            data, offset = os.read(self._fd, 1 << 20), 0
            while offset < len(data):
                watch, mask, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
