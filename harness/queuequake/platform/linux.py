"""System calls and /proc files that the standard library does not wrap."""

import ctypes
import os
import resource
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG = 1
_PR_GET_PDEATHSIG = 2
_PR_SET_DUMPABLE = 4
_PR_SET_TIMERSLACK = 29
_PR_SET_CHILD_SUBREAPER = 36
_SYS_PIDFD_OPEN = 434  # the same on every architecture
_IPC_RMID = 0


def check_errno(result: int) -> int:
    """The result of a libc call, or its errno raised."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def become_subreaper() -> None:
    check_errno(libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def set_parent_death_signal(signal: int) -> None:
    check_errno(libc.prctl(_PR_SET_PDEATHSIG, signal, 0, 0, 0))


def set_dumpable() -> None:
    """Let this user's other processes trace this one, and read its files under /proc."""
    check_errno(libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))


def set_timer_slack(nanoseconds: int) -> None:
    check_errno(libc.prctl(_PR_SET_TIMERSLACK, nanoseconds, 0, 0, 0))


@contextmanager
def use_filesystem_ids(uid: int, gid: int) -> Iterator[None]:
    """Access files as `uid` and `gid`. Without CAP_SYS_PTRACE, even root needs this for that user's /proc."""
    parent_pid, death_signal = os.getppid(), ctypes.c_int()
    libc.prctl(_PR_GET_PDEATHSIG, ctypes.byref(death_signal), 0, 0, 0)
    previous_gid, previous_uid = libc.setfsgid(gid), libc.setfsuid(uid)
    try:
        yield
    finally:
        libc.setfsuid(previous_uid)
        libc.setfsgid(previous_gid)
        # The kernel clears both settings at every change of credentials.
        set_dumpable()
        set_parent_death_signal(death_signal.value)
        if os.getppid() != parent_pid:
            os.kill(os.getpid(), death_signal.value)


def open_signalfd(signal_numbers: Collection[int]) -> int:
    """Return a non-blocking signalfd(2). The caller must block `signal_numbers`."""
    mask = struct.pack("Q120x", sum(1 << (number - 1) for number in signal_numbers))
    return check_errno(libc.signalfd(-1, mask, os.O_NONBLOCK | os.O_CLOEXEC))


def read_signalfd(fd: int) -> set[int]:
    """Return the numbers of the pending signals. Raises BlockingIOError if there is none."""
    return {number for (number,) in struct.iter_unpack("I124x", os.read(fd, 1024))}


def read_status(tid: int) -> dict[str, str]:
    """Return the fields of /proc/`tid`/status."""
    with open(f"/proc/{tid}/status", "rb", 0) as file:  # noqa: PTH123
        lines = file.read().decode("latin-1").split("\n")
    return {name: value for name, _, value in (line.partition(":\t") for line in lines)}


def raise_open_file_limit() -> None:
    """The usual soft limit of 1,024 is less than 256 workers need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))


def pidfd_open(pid: int) -> int:
    # conda-forge's Python is built without os.pidfd_open.
    return check_errno(libc.syscall(_SYS_PIDFD_OPEN, pid, 0))


def _read_thread_files(pid: int, file: str) -> list[bytes]:
    contents = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208 (pathlib doubles the cost of a kill)
            path = f"/proc/{pid}/task/{thread}/{file}"
            with suppress(FileNotFoundError, ProcessLookupError), open(path, "rb", 0) as opened:  # noqa: PTH123
                contents.append(opened.read())
    return contents


def list_children(pid: int) -> list[int]:
    # psutil reads every process on the machine for this, which would be a third of a trial's time.
    return [int(child) for content in _read_thread_files(pid, "children") for child in content.split()]


def read_thread_states(pid: int) -> dict[int, str]:
    """Return the one-letter state of each thread of `pid`, by its id; none if the process is gone."""
    stats = filter(None, _read_thread_files(pid, "stat"))
    return {int(stat[: stat.index(b" ")]): chr(stat[stat.rindex(b")") + 2]) for stat in stats}


def signal_thread(pid: int, tid: int, signal_number: int) -> None:
    """Send a signal to one thread, unless it has exited."""
    libc.tgkill(pid, tid, signal_number)


def remove_shared_memory(creators: Collection[int]) -> None:
    """Remove the System V segments that these dead processes made: a killed PostgreSQL leaves one."""
    with suppress(FileNotFoundError):
        for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]:
            _, segment, _, _, creator, _, attached, *_ = line.split()
            if int(creator) in creators and attached == "0":
                libc.shmctl(int(segment), _IPC_RMID, None)


def add_sbin_to_path(path: str | None = None) -> str:
    """Append /usr/sbin to `path`. Debian installs pgbouncer there, outside an ordinary user's PATH."""
    return f"{path or os.environ.get('PATH', os.defpath)}:/usr/sbin"
