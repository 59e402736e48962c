"""Restoring the durable state of the data directory, once nothing writes to it."""

import os
import shutil
import stat

from queuequake.platform.disk.inodes import DirectoryInode, InodeTable, open_directory
from queuequake.platform.disk.namespace import Namespace


def roll_back(directory: DirectoryInode, inodes: InodeTable, namespace: Namespace) -> None:
    entries = namespace.get_entries(directory)
    intact = set()
    for name in directory.list_names():
        status = os.lstat(name, dir_fd=directory.pin_fd)
        if name in entries and directory.get_identity(name) == entries[name].identity:
            intact.add(name)
        elif stat.S_ISDIR(status.st_mode):
            shutil.rmtree(name, dir_fd=directory.pin_fd)
        else:
            os.unlink(name, dir_fd=directory.pin_fd)
    for name, inode in entries.items():
        if isinstance(inode, DirectoryInode):
            if name not in intact:
                inodes.move_pin(inode, _recreate_directory(inode, directory, name))
            roll_back(inode, inodes, namespace)
            continue
        if name not in intact:
            os.link(inode.pin_path, name, dst_dir_fd=directory.pin_fd, follow_symlinks=False)
        if inode.is_regular:
            inode.durable_content.restore(inode.pin_path)
            inode.latest_content = inode.durable_content


def _recreate_directory(old: DirectoryInode, parent: DirectoryInode, name: str) -> int:
    status = os.fstat(old.pin_fd)
    os.mkdir(name, dir_fd=parent.pin_fd)
    new = open_directory(name, parent)
    os.fchown(new, status.st_uid, status.st_gid)
    os.fchmod(new, stat.S_IMODE(status.st_mode))
    return new
