"""Stopping, killing and reaping whole process trees. Only descendants of this process are ever touched."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from queuequake.platform import linux

# A thread in uninterruptible sleep, such as the parent of a vfork, stops before it runs any more code.
_STOPPED_STATES = {"T", "t", "Z", "X", "D"}


def signal_processes(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def list_tree(root: int) -> list[int]:
    """A process and its descendants, parents first."""
    pids = [root]
    for pid in pids:
        pids.extend(linux.list_children(pid))
    return pids


def stop_tree(root: int) -> list[int]:
    """SIGSTOP a tree and return it. Each process stops before its children are listed, so none escapes."""
    pids = [root]
    for pid in pids:
        _stop_process(pid)
        pids.extend(linux.list_children(pid))
    return pids


def _stop_process(pid: int) -> None:
    signal_processes([pid], signal.SIGSTOP)
    deadline = time.monotonic() + 2
    signalled_tids: set[int] = set()
    # The kernel tells only a parent that a process has stopped.
    while time.monotonic() < deadline:
        states = linux.read_thread_states(pid)
        # A tracer may resume a thread from another ptrace stop before the group-stop has begun. With a
        # SIGSTOP of its own pending, that thread runs no more code either.
        traced_tids = {tid for tid, state in states.items() if state == "t"} - signalled_tids
        for tid in traced_tids:
            linux.signal_thread(pid, tid, signal.SIGSTOP)
        signalled_tids |= traced_tids
        if not _STOPPED_STATES.issuperset(states.values()):
            time.sleep(0.0001)
        elif not traced_tids:
            return


def reap_children(excluded_pids: Iterable[int] = ()) -> None:
    """Kill and reap every child except `excluded_pids`. In a subreaper this kills their descendants too."""
    excluded = set(excluded_pids)
    reaped: set[int] = set()
    while child_pids := set(linux.list_children(os.getpid())) - excluded:
        signal_processes(child_pids, signal.SIGKILL)
        for pid in child_pids:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        reaped |= child_pids
    if reaped:
        linux.remove_shared_memory(reaped)
