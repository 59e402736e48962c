"""Observing one thread through /proc: whether it sleeps, and until when.

Relative waits are not trapped, which would slow every event loop. They are read from the sleeping thread, and
count from then, so a timeout is never early, and is late by at most the interval between two scans.
"""

import errno
import os
from contextlib import suppress

from queuequake.platform.sandbox import ptrace
from queuequake.platform.sandbox.clock.coalescing import SHORT_WAIT
from queuequake.platform.sandbox.clock.socket_timeouts import SocketTimeouts
from queuequake.platform.sandbox.clock.timeline import Timeline
from queuequake.platform.sandbox.clock.waits import (
    WAIT_SPECS,
    Wait,
    read_relative_timeout,
    write_remaining_time,
    write_timeout_outputs,
)
from queuequake.platform.sandbox.tracees import TracedThread
from queuequake.platform.syscalls import get_syscall_names

_ERESTART_RESTARTBLOCK = 516
# With ERESTARTSYS, ERESTARTNOINTR and ERESTARTNOHAND, which only a tracer sees.
_INTERRUPTED_RESULTS = frozenset(-number for number in (errno.EINTR, 512, 513, 514, _ERESTART_RESTARTBLOCK))
_RUNNING = b"running\n"


class WaitDecoder:
    def __init__(self, timeline: Timeline, socket_timeouts: SocketTimeouts) -> None:
        self.timeline = timeline
        self.syscall_names = get_syscall_names()
        self._socket_timeouts = socket_timeouts

    def decode_wait(self, thread: TracedThread, name: str, arguments: tuple[int, ...]) -> Wait | None:
        """Return the relative wait that the call `name` would be if it began now, if it has a timeout."""
        if spec := WAIT_SPECS.get(name):
            if spec.get_clock_id(arguments) is not None:
                return None
            timeout = read_relative_timeout(thread.process, spec, arguments)
        elif found := self._socket_timeouts.find_timeout(thread.process, name, arguments):
            spec, timeout = found
        else:
            return None
        if timeout is None:
            return None
        return Wait(name, arguments, spec, self.timeline.get_time() + timeout, timeout, self.timeline.offset)


class ThreadMonitor:
    def __init__(self, thread: TracedThread, decoder: WaitDecoder) -> None:
        self.thread = thread
        self.process = thread.process
        self.wait: Wait | None = None
        self.short_wait_count = 0  # of its last waits in a row
        self.is_frozen = False  # in a group-stop
        self.is_expiring = False  # interrupted, and its stop has yet to be handled
        self.error: OSError | None = None  # why it could not be observed
        # The content of `schedstat` when it was seen asleep, which changes whenever it is scheduled.
        self._schedstat = b""
        self._decoder = decoder
        self._directory = f"/proc/{self.process.pid}/task/{thread.tid}"
        self._fds: list[int] = []
        self._schedstat_fd = self._stat_fd = self._syscall_fd = -1

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def observe(self) -> bool:
        """Return whether the thread sleeps, and if so update `wait`."""
        if self.is_expiring:
            return False
        try:
            if not self._fds:
                self.process.access_proc(self._open_files)
            schedstat = os.pread(self._schedstat_fd, 64, 0)
            content = self.process.access_proc(os.pread, self._syscall_fd, 256, 0)
            if content == _RUNNING:
                return False
            stat = os.pread(self._stat_fd, 64, 0)
            # Not D, which ends without another thread's help, nor a ptrace stop that has yet to be handled.
            if stat[stat.rindex(b")") + 2] not in (b"t" if self.is_frozen else b"SZ"):
                return False
            if not self.is_frozen:
                self._update_wait(content.split())
                if self.wait and schedstat != self._schedstat:
                    self.short_wait_count = (
                        self.short_wait_count + 1 if self.wait.duration < SHORT_WAIT else 0
                    )
        except OSError as error:
            # It has exited or left the call meanwhile, or has made itself non-dumpable.
            self.error = error if isinstance(error, PermissionError) else None
            return False
        self._schedstat, self.error = schedstat, None
        return True

    def has_run(self) -> bool:
        """Return whether the thread has been scheduled since `observe` last returned True."""
        try:
            return os.pread(self._schedstat_fd, 64, 0) != self._schedstat
        except OSError:
            return True

    def has_woken(self) -> bool:
        """Like `has_run`, but also True for a thread that is waiting for a processor."""
        try:
            return (
                self.process.access_proc(os.pread, self._syscall_fd, 8, 0) == _RUNNING
                or os.pread(self._schedstat_fd, 64, 0) != self._schedstat
            )
        except OSError:
            return True

    def expire_wait(self) -> None:
        """Interrupt the thread. `handle_stop` then turns the interruption into a timeout."""
        self.is_expiring = True
        with suppress(ProcessLookupError):
            ptrace.send_request(ptrace.INTERRUPT, self.thread.tid)

    def handle_stop(self, is_group_stop: bool) -> None:
        """Finish an expiry, or correct what the kernel would do with a wait that a signal interrupted."""
        wait, is_expiring = self.wait, self.is_expiring
        self.wait, self.is_expiring, self.is_frozen = None, False, is_group_stop
        registers = self.thread.registers
        registers.load()
        if (result := registers.get_result()) not in _INTERRUPTED_RESULTS:
            return
        name = self._decoder.syscall_names.get(registers.get_syscall_number(), "")
        arguments = registers.get_arguments()
        # The tracee's memory is read and written as the kernel just did, so only a kill makes that fail.
        with suppress(OSError):
            if not (wait and wait.arguments == arguments and name in (wait.name, "restart_syscall")):
                wait, is_expiring = self._decoder.decode_wait(self.thread, name, arguments), False
            if not wait:
                return
            write_remaining_time(self.process, wait, self._decoder.timeline.get_time())
            if is_expiring:
                registers.cancel_syscall(write_timeout_outputs(self.process, wait))
                registers.store()
            elif result == -_ERESTART_RESTARTBLOCK:
                self.wait = wait  # restart_syscall goes on with the original deadline

    def _open_files(self) -> None:
        try:
            for name in ("schedstat", "stat", "syscall"):
                self._fds.append(os.open(f"{self._directory}/{name}", os.O_RDONLY))
        except OSError:
            self.close()
            raise
        self._schedstat_fd, self._stat_fd, self._syscall_fd = self._fds

    def _update_wait(self, fields: list[bytes]) -> None:
        """`fields` are the call's number, its six arguments, and the stack and instruction pointers."""
        name, previous = self._decoder.syscall_names.get(int(fields[0])), self.wait
        if name == "restart_syscall":
            return
        if not name:
            self.wait = None
            return
        arguments = tuple([int(field, 16) for field in fields[1:7]])
        spec = WAIT_SPECS.get(name)
        if spec and arguments[spec.timeout_index] and spec.get_clock_id(arguments) is not None:
            return  # an absolute wait, which was recorded when it was trapped
        self.wait = wait = self._decoder.decode_wait(self.thread, name, arguments)
        # If another thread took the event that woke this one, it is still in the previous call.
        if (
            wait
            and previous
            and wait.spec.is_polling
            and (name, arguments) == (previous.name, previous.arguments)
            and previous.deadline < wait.deadline
            and (previous.offset != wait.offset or self._decoder.timeline.get_time() < previous.deadline)
        ):
            wait.latest_deadline, wait.deadline, wait.offset = wait.deadline, previous.deadline, None
