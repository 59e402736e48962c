"""Checks that this machine lets one process intercept another's fsync."""

import errno
import os
import signal
import socket
import warnings
from functools import cache
from typing import NoReturn

from queuequake.errors import Unavailable
from queuequake.platform import linux, syscalls
from queuequake.platform.disk import seccomp

_PROBE_TIMEOUT = 30.0
_CAUSES = {
    errno.EINVAL: "the kernel is older than Linux 5.19, or emulated",
    errno.ENOSYS: "the kernel has no seccomp, or is emulated",
    errno.EBUSY: "a sandbox around this process already listens to its system calls",
    errno.EPERM: "a sandbox around this process forbids seccomp",
}


@cache
def check_disk_support() -> None:
    """Raise Unavailable unless power loss and a slow disk can be simulated here."""
    if problem := _find_problem():
        raise Unavailable(
            f"power loss and a slow disk need seccomp user notification, and {problem}. "
            "Run on Linux 5.19 or later, on x86-64 or arm64 without emulation; an ordinary container will do"
        )


def _find_problem() -> str | None:
    if (machine := os.uname().machine) not in syscalls.ARCHITECTURES:
        return f"the system call numbers of {machine} are not known"
    parent_socket, child_socket = socket.socketpair()
    parent = os.getpid()
    with parent_socket, child_socket:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if not pid:
            _flush_socket(child_socket, parent_socket.fileno(), parent)
        child_socket.close()
        try:
            _answer_one_flush(parent_socket)
        except OSError as error:
            os.kill(pid, signal.SIGKILL)
            return f"a child's fsync could not be intercepted ({error})"
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code > 0:
        return _CAUSES.get(code, f"a child under the filter failed ({os.strerror(code)})")
    return f"a child under the filter was killed by signal {-code}" if code else None


def _flush_socket(channel: socket.socket, fd: int, parent: int) -> NoReturn:
    code = errno.EIO
    try:
        # Without its parent, the flush below would wait forever.
        linux.set_parent_death_signal(signal.SIGKILL)
        if os.getppid() != parent:
            raise OSError
        seccomp.install_flush_filter(channel)
        # The kernel refuses to flush a socket, so success shows that the answer came from the parent.
        os.fsync(fd)
        code = 0
    except OSError as error:
        code = error.errno or code
    finally:
        os._exit(code)


def _answer_one_flush(channel: socket.socket) -> None:
    if not (listener := seccomp.SeccompListener.accept(channel)):
        return
    try:
        call = listener.receive(_PROBE_TIMEOUT)
        if not call or not os.path.samestat(os.stat(call.file), os.fstat(channel.fileno())):  # noqa: PTH116
            raise OSError("it was not reported, or /proc shows another file")
        listener.return_success(call)
    except EOFError:
        raise OSError("it was not reported") from None
    finally:
        listener.close()
