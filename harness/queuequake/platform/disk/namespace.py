"""One version of the directory entries under the data directory."""

from collections.abc import Callable, Mapping
from functools import partial

from queuequake.platform.disk.inodes import DirectoryEntry, DirectoryInode, Inode, InodeTable, Route

type UndoLog = list[Callable[[], object]]


class Namespace:
    """Each `persist_` method copies entries from the live filesystem, and appends its inverse to `undo`."""

    def __init__(self, inodes: InodeTable, unlinked: set[Inode]) -> None:
        """An inode that loses an entry is added to `unlinked`."""
        self._inodes = inodes
        self._unlinked = unlinked
        self._entries: dict[DirectoryInode, dict[str, Inode]] = {}
        self.links: dict[Inode, frozenset[DirectoryEntry]] = {}

    def copy(self) -> Namespace:
        copy = Namespace(self._inodes, self._unlinked)
        copy._entries = {directory: dict(entries) for directory, entries in self._entries.items()}
        copy.links = dict(self.links)
        return copy

    def get_entries(self, directory: DirectoryInode) -> Mapping[str, Inode]:
        return self._entries.get(directory, {})

    def persist_entries(self, directory: DirectoryInode, entries: Mapping[str, Inode], undo: UndoLog) -> None:
        for name, inode in entries.items():
            self._persist_link(inode, directory, name, undo)
        for name in self.get_entries(directory).keys() - entries.keys():
            self._set_entry(directory, name, None, undo)

    def persist_route(self, route: Route, undo: UndoLog) -> None:
        for directory, name, inode in route:
            self._persist_link(inode, directory, name, undo)

    def _persist_link(self, inode: Inode, directory: DirectoryInode, name: str, undo: UndoLog) -> None:
        for old_directory, old_name in self.links.get(inode, frozenset()) - {(directory, name)}:
            if old_directory.get_identity(old_name) != inode.identity:
                undo.append(partial(self._swap_entry, old_directory, old_name, inode))
                self._swap_entry(old_directory, old_name, None)
        if self.get_entries(directory).get(name) is not inode:
            self._set_entry(directory, name, inode, undo)

    def _set_entry(self, directory: DirectoryInode, name: str, inode: Inode | None, undo: UndoLog) -> None:
        previous = self._swap_entry(directory, name, inode)
        undo.append(partial(self._swap_entry, directory, name, previous))
        if not previous:
            return
        # A rename is atomic: an inode that lost this entry by a rename gets its new entry too.
        if previous.is_linked() and (route := self._inodes.find_route(previous.identity)):
            self.persist_route(route, undo)
        elif isinstance(previous, DirectoryInode):
            for child_name in list(self.get_entries(previous)):
                self._set_entry(previous, child_name, None, undo)

    def _swap_entry(self, directory: DirectoryInode, name: str, inode: Inode | None) -> Inode | None:
        entries = self._entries.setdefault(directory, {})
        if previous := entries.pop(name, None):
            if remaining := self.links.pop(previous) - {(directory, name)}:
                self.links[previous] = remaining
            self._unlinked.add(previous)
        if inode:
            entries[name] = inode
            self.links[inode] = self.links.get(inode, frozenset()) | {(directory, name)}
        elif not entries:
            del self._entries[directory]
        return previous
