"""Files and directories by identity, independent of their current names."""

import os
import stat
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from queuequake.platform.disk.blocks import FileContent

type InodeIdentity = tuple[int, int]
type DirectoryEntry = tuple[DirectoryInode, str]
type Route = list[tuple[DirectoryInode, str, Inode]]


def get_identity(status: os.stat_result) -> InodeIdentity:
    return status.st_dev, status.st_ino


@dataclass(eq=False)
class FileInode:
    """Anything but a directory."""

    identity: InodeIdentity
    pin_path: Path  # a hard link of our own
    is_regular: bool
    durable_content: FileContent = field(default_factory=FileContent)
    latest_content: FileContent = field(default_factory=FileContent)  # the last copy, durable or not

    def is_linked(self) -> bool:
        return self.pin_path.lstat().st_nlink > 1


@dataclass(eq=False)
class DirectoryInode:
    identity: InodeIdentity
    pin_fd: int  # a descriptor of our own

    def is_linked(self) -> bool:
        return os.fstat(self.pin_fd).st_nlink > 0

    def list_names(self) -> list[str]:
        return os.listdir(self.pin_fd)  # noqa: PTH208 (a descriptor)

    def get_identity(self, name: str) -> InodeIdentity | None:
        """The inode that `name` refers to now."""
        try:
            return get_identity(os.lstat(name, dir_fd=self.pin_fd))
        except FileNotFoundError:
            return None


type Inode = FileInode | DirectoryInode


def open_directory(name: str, parent: DirectoryInode | None = None) -> int:
    return os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent.pin_fd if parent else None)


class InodeTable:
    """The inodes seen under the data directory.

    Each is pinned: one that was deleted can then be restored, and its number cannot be reused.
    Files are pinned by links in `shadow_directory`, since descriptors for all would exceed the limit.
    """

    def __init__(self, path: str, shadow_directory: Path) -> None:
        self.path = path
        self._shadow_directory = shadow_directory
        self._pins = (shadow_directory / str(number) for number in count())
        self._known: dict[InodeIdentity, Inode] = {}
        self.root = self._add_directory(open_directory(path))

    def get(self, identity: InodeIdentity) -> Inode | None:
        return self._known.get(identity)

    def look_up(self, parent: DirectoryInode, name: str) -> Inode | None:
        """The inode that `name` refers to now."""
        try:
            status = os.lstat(name, dir_fd=parent.pin_fd)
            if known := self._known.get(get_identity(status)):
                return known
            if stat.S_ISDIR(status.st_mode):
                return self._add_directory(open_directory(name, parent))
            pin = next(self._pins)
            os.link(name, pin, src_dir_fd=parent.pin_fd, follow_symlinks=False)
        except FileNotFoundError:
            self._shadow_directory.stat()  # raises if the shadow directory is missing
            return None
        # The server runs meanwhile, and may have put another file there.
        status = pin.lstat()
        file = FileInode(get_identity(status), pin, stat.S_ISREG(status.st_mode))
        if self._known.setdefault(file.identity, file) is not file:
            pin.unlink()
        return self._known[file.identity]

    def list_entries(self, directory: DirectoryInode) -> dict[str, Inode]:
        return {name: inode for name in directory.list_names() if (inode := self.look_up(directory, name))}

    def is_live(self, inode: Inode) -> bool:
        """Whether `inode` is neither released nor deleted."""
        return self._known.get(inode.identity) is inode and inode.is_linked()

    def find_route(self, identity: InodeIdentity, hint: str = "") -> Route:
        """The steps from the root to an inode, probably at `hint`; empty if the root does not contain it."""
        if hint and (steps := self._resolve_path(hint, identity)):
            return steps
        # A search can miss a file that is renamed during it.
        for _ in range(3):
            for top, directories, files in os.walk(self.path):
                for path in (f"{top}/{name}" for name in directories + files):
                    if steps := self._resolve_path(path, identity):
                        return steps
        return []

    def move_pin(self, directory: DirectoryInode, pin: int) -> None:
        """Point `directory` at the recreated directory that `pin` has open."""
        self.release(directory)
        directory.pin_fd, directory.identity = pin, get_identity(os.fstat(pin))
        self._known[directory.identity] = directory

    def release(self, inode: Inode) -> None:
        if self._known.get(inode.identity) is inode:
            del self._known[inode.identity]
            inode.pin_path.unlink() if isinstance(inode, FileInode) else os.close(inode.pin_fd)

    def close(self) -> None:
        for inode in list(self._known.values()):
            self.release(inode)

    def _add_directory(self, pin: int) -> DirectoryInode:
        directory = DirectoryInode(get_identity(os.fstat(pin)), pin)
        known = self._known.setdefault(directory.identity, directory)
        if known is not directory:
            os.close(pin)
        assert isinstance(known, DirectoryInode)
        return known

    def _resolve_path(self, path: str, identity: InodeIdentity) -> Route:
        try:
            if not path.startswith(f"{self.path}/") or get_identity(os.lstat(path)) != identity:
                return []
        except FileNotFoundError, NotADirectoryError:
            return []
        steps = []
        current: Inode = self.root
        for name in path[len(self.path) + 1 :].split("/"):
            if not isinstance(current, DirectoryInode) or not (child := self.look_up(current, name)):
                return []
            steps.append((current, name, child))
            current = child
        return steps if current.identity == identity else []
