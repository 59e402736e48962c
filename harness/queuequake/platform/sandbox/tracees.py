"""The supervisor's records of traced processes and threads."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from queuequake.platform import linux
from queuequake.platform.sandbox.ptrace import Registers
lazy from queuequake.platform.sandbox.syscall import Syscall


class SandboxRole(Enum):
    TRIAL = auto()  # the trial's own process, and what it starts without `Sandbox.enter`
    SERVER = auto()
    ACTOR = auto()  # any command of the system under test


@dataclass(slots=True, eq=False)
class TracedProcess:
    """Its descendants inherit `actor` and `role`."""

    pid: int
    actor: str  # the name of the actor or server
    role: SandboxRole
    _memory_fd: int | None = None

    def access_proc[*A, T](self, function: Callable[[*A], T], *arguments: *A) -> T:
        """Call `function`, which accesses this process's files under /proc, with the credentials for that."""
        try:
            return function(*arguments)
        except PermissionError:
            owner = os.stat(f"/proc/{self.pid}")  # noqa: PTH116
            with linux.use_filesystem_ids(owner.st_uid, owner.st_gid):
                return function(*arguments)

    def read_memory(self, address: int, size: int) -> bytes:
        """Raises OSError with EFAULT unless the whole range is mapped."""
        fd = self._open_memory()
        try:
            data = os.pread(fd, size, address)
        except OSError, OverflowError:
            data = b""
        self._check_transfer(address, size, len(data))
        return data

    def write_memory(self, address: int, data: bytes) -> None:
        """Raises OSError with EFAULT unless the whole range is mapped. Page protection does not apply."""
        fd = self._open_memory()
        try:
            written_size = os.pwrite(fd, data, address)
        except OSError, OverflowError:
            written_size = 0
        self._check_transfer(address, len(data), written_size)

    def read_fd_target(self, fd: int) -> str:
        """Return what `fd` refers to, such as `socket:[INODE]`, or "" if it is closed."""
        try:
            return self.access_proc(os.readlink, f"/proc/{self.pid}/fd/{fd}")
        except FileNotFoundError:
            return ""

    def close_memory(self) -> None:
        """Call at exit and at exec: the descriptor refers to one address space."""
        if self._memory_fd is not None:
            os.close(self._memory_fd)
            self._memory_fd = None

    def _open_memory(self) -> int:
        if self._memory_fd is None:
            self._memory_fd = self.access_proc(os.open, f"/proc/{self.pid}/mem", os.O_RDWR)
        return self._memory_fd

    def _check_transfer(self, address: int, size: int, transferred_size: int) -> None:
        if transferred_size != size:
            raise OSError(errno.EFAULT, f"cannot access {size} bytes at {address:#x} in process {self.pid}")


@dataclass(slots=True, eq=False)
class TracedThread:
    tid: int
    process: TracedProcess
    registers: Registers
    pending_syscall: Syscall | None = None  # in progress, with work to do at its exit
