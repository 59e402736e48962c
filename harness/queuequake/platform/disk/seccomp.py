"""Intercepts a process's flushes with seccomp user notification: see seccomp_unotify(2)."""

import fcntl
import os
import select
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass

from queuequake.platform import linux
from queuequake.platform.seccomp import RET_USER_NOTIF, Rule, has_any_flag, install_filter
from queuequake.platform.syscalls import get_syscall_names

_O_DSYNC = 0o10000  # O_SYNC includes it
_MS_SYNC = 4
_RWF_DSYNC_OR_SYNC = 2 | 4
# Calls that flush only when they are given one of these flags: the argument's position, and the flags.
FLUSHING_FLAGS = {
    "open": (1, _O_DSYNC),
    "openat": (2, _O_DSYNC),
    "msync": (2, _MS_SYNC),
    "pwritev2": (5, _RWF_DSYNC_OR_SYNC),
}
RULES = [
    *(Rule(name) for name in ("fsync", "fdatasync", "sync", "syncfs")),
    *(Rule(name, (has_any_flag(index, flags),)) for name, (index, flags) in FLUSHING_FLAGS.items()),
]

_NEW_LISTENER = 1 << 3
# Otherwise any signal would make a slow fsync fail with EINTR, which no real disk does.
_WAIT_KILLABLE_RECV = 1 << 5
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_CONTINUE = 1
_NOTIFICATION = struct.Struct("=QI4xi12xi44x")  # id, thread, call number, first argument
_RESPONSE = struct.Struct("=QqiI")  # id, result, errno, flags


def install_flush_filter(channel: socket.socket) -> None:
    """Make each flush of this process and its descendants wait for a listener, sent over `channel`."""
    # A change of user clears this, and thereby hides /proc/PID/fd from the listener.
    linux.set_dumpable()
    listener = install_filter(RULES, RET_USER_NOTIF, _NEW_LISTENER | _WAIT_KILLABLE_RECV)
    # socket.send_fds imports a module, which a process that has dropped root may be unable to read.
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))])
    os.close(listener)
    channel.close()


@dataclass(frozen=True, slots=True)
class SyscallNotification:
    """A system call that waits for its answer."""

    id: int
    name: str
    file: str  # the descriptor in its first argument, as a path under /proc


class SeccompListener:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._names = get_syscall_names()
        self._poll = select.poll()
        self._poll.register(fd, select.POLLIN)

    @classmethod
    def accept(cls, channel: socket.socket) -> SeccompListener | None:
        """Receive the listener from `install_flush_filter`. Returns None if the process exited first."""
        _, fds, _, _ = socket.recv_fds(channel, 1, 1)
        return cls(fds[0]) if fds else None

    def fileno(self) -> int:
        return self._fd

    def receive(self, timeout: float = 0) -> SyscallNotification | None:
        """The next call, if one waits. Raises EOFError once every process under the filter is gone."""
        # The ioctl blocks whatever the descriptor's flags are.
        events = sum(events for _, events in self._poll.poll(timeout * 1000))
        if events & select.POLLHUP:
            raise EOFError
        if events & select.POLLIN:
            with suppress(FileNotFoundError, InterruptedError):  # a signal interrupted the caller
                notification = bytearray(_NOTIFICATION.size)
                fcntl.ioctl(self._fd, _RECEIVE, notification)
                call, thread, number, fd = _NOTIFICATION.unpack(notification)
                return SyscallNotification(call, self._names[number], f"/proc/{thread}/fd/{fd}")
        return None

    def return_success(self, call: SyscallNotification) -> None:
        """Have the call return 0, without the kernel running it."""
        self._send_response(call, 0)

    def continue_syscall(self, call: SyscallNotification) -> None:
        """Let the kernel run the call."""
        self._send_response(call, _CONTINUE)

    def close(self) -> None:
        os.close(self._fd)

    def _send_response(self, call: SyscallNotification, flags: int) -> None:
        while True:
            try:
                fcntl.ioctl(self._fd, _SEND, _RESPONSE.pack(call.id, 0, 0, flags))
            except InterruptedError:
                continue
            except FileNotFoundError:  # the caller was killed
                pass
            return
