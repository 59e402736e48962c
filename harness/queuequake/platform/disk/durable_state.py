"""What is durable in the data directory: the minimum that a journaling filesystem guarantees.

- A flush of a file makes its content durable, with its entry and those of the directories above it.
- A flush of a directory does that for its entries, but not for the content of the files that they name.
- A rename is atomic: when either end of it becomes durable, so does the other.
- A snapshot becomes durable when it is committed, except where a later flush has superseded it.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from queuequake.platform.disk.blocks import BlockStore, FileContent
from queuequake.platform.disk.inodes import DirectoryInode, FileInode, Inode, InodeTable, get_identity
from queuequake.platform.disk.namespace import Namespace, UndoLog


@dataclass(frozen=True, eq=False)
class WritebackSnapshot:
    namespace: Namespace | None
    contents: dict[FileInode, FileContent]


class DurableState:
    """A flush or commit takes effect at once, and returns its undo steps, to be run in reverse order."""

    def __init__(self, inodes: InodeTable, blocks: BlockStore, append_only: Collection[str]) -> None:
        self._inodes = inodes
        self._blocks = blocks
        self._append_only = tuple(append_only)
        self._unlinked: set[Inode] = set()
        # The durable namespace, then those of the uncommitted snapshots, oldest first. A flush updates all
        # of them, so that committing a snapshot never reverts a later flush.
        self._namespaces = [Namespace(inodes, self._unlinked)]

    @property
    def durable_namespace(self) -> Namespace:
        return self._namespaces[0]

    def flush(self, status: os.stat_result, path: str) -> UndoLog | None:
        """Flush the inode with `status`, last seen at `path`. None if it is outside the data directory."""
        undo: UndoLog = []
        inode = self._inodes.get(get_identity(status))
        is_linked = inode.is_linked() if inode else status.st_nlink and path.startswith(self._inodes.path)
        if is_linked and inode is not self._inodes.root:
            route = self._inodes.find_route(get_identity(status), path)
            for namespace in self._namespaces:
                namespace.persist_route(route, undo)
            inode = route[-1][2] if route else inode
        if isinstance(inode, FileInode):
            _persist_content(inode, self._copy_content(inode, path), undo)
        elif inode and is_linked:
            self._flush_directory(inode, undo)
        return undo if inode else None

    def flush_all(self) -> UndoLog:
        undo: UndoLog = []
        inodes: list[Inode] = [self._inodes.root]
        for inode in inodes:
            if isinstance(inode, FileInode):
                _persist_content(inode, self._copy_content(inode), undo)
            else:
                inodes += self._flush_directory(inode, undo)
        return undo

    def take_snapshot(
        self, directories: Collection[DirectoryInode], files: Mapping[FileInode, str]
    ) -> WritebackSnapshot:
        """Copy the entries of `directories`, and the content of `files`, each given with its name."""
        namespace = None
        if directories:
            self._namespaces.append(namespace := self._namespaces[-1].copy())
            for directory in filter(self._inodes.is_live, directories):
                namespace.persist_entries(directory, self._inodes.list_entries(directory), [])
        live_files = filter(self._inodes.is_live, files)
        return WritebackSnapshot(
            namespace, {file: self._copy_content(file, files[file]) for file in live_files}
        )

    def commit_snapshot(self, snapshot: WritebackSnapshot) -> UndoLog:
        undo: UndoLog = []
        while snapshot.namespace in self._namespaces[1:]:
            previous = self._namespaces.pop(0)
            self._unlinked |= previous.links.keys() - self.durable_namespace.links.keys()
            undo.append(partial(self._namespaces.insert, 0, previous))
        for file, content in snapshot.contents.items():
            _persist_content(file, content, undo)
        return undo

    def discard_snapshots(self) -> None:
        """Drop the uncommitted snapshots, none of which may be committed afterwards."""
        for namespace in self._namespaces[1:]:
            self._unlinked |= namespace.links.keys() - self.durable_namespace.links.keys()
        del self._namespaces[1:]

    def release_deleted(self) -> None:
        """Release the inodes that no power cut could restore. This invalidates all earlier undo steps."""
        while self._unlinked:
            inode = self._unlinked.pop()
            is_named = any(inode in namespace.links for namespace in self._namespaces)
            if not is_named and not self._inodes.is_live(inode):
                self._inodes.release(inode)

    def _flush_directory(self, directory: DirectoryInode, undo: UndoLog) -> Iterable[Inode]:
        entries = self._inodes.list_entries(directory)
        for namespace in self._namespaces:
            namespace.persist_entries(directory, entries, undo)
        return entries.values()

    def _copy_content(self, file: FileInode, name: str = "") -> FileContent:
        if file.is_regular:
            append_only = name.endswith(self._append_only)
            file.latest_content = self._blocks.copy_file(
                file.pin_path, file.latest_content, append_only=append_only
            )
        return file.latest_content


def _persist_content(file: FileInode, content: FileContent, undo: UndoLog) -> None:
    if content.sequence > file.durable_content.sequence:
        undo.append(partial(setattr, file, "durable_content", file.durable_content))
        file.durable_content = content
