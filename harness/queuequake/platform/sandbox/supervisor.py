"""The supervisor: the parent of a trial's process, and the tracer of the processes in its sandbox.

As their ancestor it may trace them under Yama's ptrace_scope=1. It never waits for the trial, which may
itself be waiting for a tracee.
"""

import os
import resource
import select
import signal
import socket
import struct
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from queuequake.platform import linux
from queuequake.platform.sandbox import ptrace
from queuequake.platform.sandbox.channel import (
    MAX_MESSAGE_SIZE,
    Attach,
    Dispatcher,
    Flush,
    create_socket_pair,
    encode_message,
)
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.handler import Handler, Observer
from queuequake.platform.sandbox.tracees import SandboxRole
from queuequake.platform.sandbox.tracer import Tracer

_SIGNALS = (signal.SIGCHLD, signal.SIGTERM)
_FD_MESSAGE_SIZE = socket.CMSG_SPACE(struct.calcsize("i"))


class Supervisor:
    def __init__(self, trial_pid: int, channel: socket.socket, handlers: Sequence[Handler]) -> None:
        self.trial_pid = trial_pid
        self._tracer = Tracer(handlers)
        self.processes = self._tracer.processes
        self._channel = channel
        self._outbox: deque[bytes] = deque()
        self._ancillary_data: list[tuple[int, int, bytes]] = []  # of the message that is being handled
        self._poller = select.poll()  # unlike epoll, it takes timeouts below a millisecond
        self._readers: dict[int, Callable[[], object]] = {}
        self._dispatcher = Dispatcher()
        self.subscribe = self._dispatcher.subscribe
        self.subscribe(Attach, self._attach_process)
        self.subscribe(Flush, self.send)
        self._signal_fd = linux.open_signalfd(_SIGNALS)
        self._poller.register(self._signal_fd, select.POLLIN)
        channel.setblocking(False)
        self.add_reader(channel.fileno(), self._serve_channel)
        for handler in handlers:
            handler.start(self)

    def add_reader(self, fd: int, callback: Callable[[], object]) -> None:
        """Call `callback` whenever `fd` is readable."""
        self._poller.register(fd, select.POLLIN)
        self._readers[fd] = callback

    def remove_reader(self, fd: int) -> None:
        self._poller.unregister(fd)
        del self._readers[fd]

    def send(self, message: object) -> None:
        """Send `message` to the trial, or queue it while the socket is full."""
        self._outbox.append(encode_message(message))
        if len(self._outbox) == 1:
            self._write_outbox()
            if self._outbox:
                self._poller.modify(self._channel, select.POLLIN | select.POLLOUT)

    def set_observer(self, observer: Observer) -> None:
        self._tracer.observer = observer

    def has_pending_events(self) -> bool:
        """Return whether a descriptor, or a tracee that has stopped or exited, waits for the loop."""
        flags = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT | ptrace.WAIT_ALL
        return bool(self._poller.poll(0) or os.waitid(os.P_ALL, 0, flags))

    def run_loop(self) -> int:
        """Serve until the trial's process exits, and return its wait status."""
        while True:
            timeout = self._tracer.observer.poll()
            if not (events := self._poller.poll(None if timeout is None else timeout * 1000)):
                continue
            # The signals are read first, so that a later stop makes the descriptor readable again.
            if (self._signal_fd, select.POLLIN) in events:
                self._read_signals()
            statuses = _collect_statuses()
            # Before the statuses, so that a message is handled before a system call that followed it.
            for fd, _ in self._poller.poll(0):
                if callback := self._readers.get(fd):
                    callback()
            for tid, status in statuses:
                if tid == self.trial_pid and not os.WIFSTOPPED(status):
                    return status
                self._tracer.handle_status(tid, status)

    def _read_signals(self) -> None:
        if signal.SIGTERM in linux.read_signalfd(self._signal_fd):
            with suppress(ProcessLookupError):
                os.kill(self.trial_pid, signal.SIGTERM)

    def _serve_channel(self) -> None:
        if self._outbox:
            self._write_outbox()
            if not self._outbox:
                self._poller.modify(self._channel, select.POLLIN)
        while True:
            try:
                packet, self._ancillary_data, _, _ = self._channel.recvmsg(MAX_MESSAGE_SIZE, _FD_MESSAGE_SIZE)
            except BlockingIOError:
                return
            except ConnectionResetError:
                packet = b""
            if not packet:
                self.remove_reader(self._channel.fileno())
                return
            self._dispatcher.dispatch_packet(packet)

    def _write_outbox(self) -> None:
        try:
            while self._outbox:
                self._channel.send(self._outbox[0])
                self._outbox.popleft()
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outbox.clear()

    def _attach_process(self, message: Attach) -> None:
        error_number = 0
        try:
            self._tracer.attach_process(message.pid, message.actor, message.role)
        except OSError as error:
            error_number = error.errno or 1
        (reply_fd,) = struct.unpack("i", self._ancillary_data[0][2])
        with socket.socket(fileno=reply_fd) as reply_socket, suppress(ConnectionError):
            reply_socket.send(bytes([error_number]))


def fork_supervised(handlers: Sequence[Handler], in_supervisor: Callable[[], object]) -> Sandbox:
    """Fork, and return in the child. This process becomes its supervisor, and exits with the child's status.

    The supervisor calls `in_supervisor` first, and forwards SIGTERM. If it dies, the kernel kills every
    tracee and sends the child SIGTERM. A handler's exception is raised in the supervisor, which must exit.
    """
    supervisor_socket, trial_socket = create_socket_pair()
    supervisor_pid = os.getpid()
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    if trial_pid := os.fork():
        trial_socket.close()
        in_supervisor()
        _exit_with_status(Supervisor(trial_pid, supervisor_socket, handlers).run_loop())
    supervisor_socket.close()
    linux.set_parent_death_signal(signal.SIGTERM)
    if os.getppid() != supervisor_pid:
        os._exit(1)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    rules = {role: [rule for handler in handlers for rule in handler.get_rules(role)] for role in SandboxRole}
    sandbox = Sandbox(trial_socket, rules)
    if rules[SandboxRole.TRIAL]:
        sandbox.attach("trial", SandboxRole.TRIAL)
    return sandbox


def _collect_statuses() -> list[tuple[int, int]]:
    statuses = []
    with suppress(ChildProcessError):
        while (result := os.waitpid(-1, os.WNOHANG | ptrace.WAIT_ALL))[0]:
            statuses.append(result)
    return statuses


def _exit_with_status(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        signal_number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if signal_number != signal.SIGKILL:
            signal.signal(signal_number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.raise_signal(signal_number)
    os._exit(os.WEXITSTATUS(status))
