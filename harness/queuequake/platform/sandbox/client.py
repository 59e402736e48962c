"""The trial's handle on its supervisor."""

import asyncio
import errno
import os
import socket
import struct
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from queuequake.platform import linux
from queuequake.platform.sandbox.channel import MAX_MESSAGE_SIZE, Attach, Dispatcher, Flush, encode_message
from queuequake.platform.sandbox.tracees import SandboxRole
from queuequake.platform.seccomp import RET_TRACE, Rule, install_filter

# Before Linux 5.16, a filter otherwise turns on Spectre mitigations that slow the whole process.
_FLAG_SPEC_ALLOW = 4


class Sandbox:
    def __init__(self, channel: socket.socket, rules: Mapping[SandboxRole, Sequence[Rule]]) -> None:
        self._channel = channel
        self._rules = rules
        self._dispatcher = Dispatcher()
        self._dispatcher.subscribe(Flush, lambda _: self._flush_events.popleft().set())
        self._flush_events: deque[asyncio.Event] = deque()
        self._is_receiving = False

    def fileno(self) -> int:
        """The descriptor that a child must keep open until it has called `enter`."""
        return self._channel.fileno()

    def enter(self, actor: str, role: SandboxRole = SandboxRole.ACTOR) -> None:
        """In a forked child: put this process and its descendants into the sandbox, as `actor`."""
        with self._channel:
            self.attach(actor, role)

    def attach(self, actor: str, role: SandboxRole) -> None:
        """Have the supervisor trace this process, and install the rules of `role`."""
        linux.set_dumpable()
        child_socket, supervisor_socket = socket.socketpair()
        with child_socket:
            with supervisor_socket:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", supervisor_socket.fileno()))
                self._channel.sendmsg([encode_message(Attach(os.getpid(), actor, role))], [rights])
            (error_number,) = child_socket.recv(1) or (errno.EPIPE,)
        if error_number:
            raise OSError(error_number, f"ptrace(PTRACE_SEIZE) failed: {os.strerror(error_number)}")
        try:
            install_filter(self._rules[role], RET_TRACE, _FLAG_SPEC_ALLOW)
        except OSError as error:
            raise OSError(error.errno, f"seccomp(SECCOMP_SET_MODE_FILTER) failed: {error.strerror}") from None

    def send(self, message: object) -> None:
        """The supervisor handles `message` before any system call that a tracee makes after this returns."""
        self._channel.send(encode_message(message))

    def subscribe[T](self, message_type: type[T], callback: Callable[[T], object]) -> None:
        """Have the running event loop call `callback` with each message of `message_type`."""
        self._dispatcher.subscribe(message_type, callback)
        self._start_receiving()

    async def flush(self) -> None:
        """Wait until the supervisor has handled all earlier messages, and its own have been dispatched."""
        self._start_receiving()
        self._flush_events.append(event := asyncio.Event())
        self.send(Flush())
        await event.wait()

    def _start_receiving(self) -> None:
        if not self._is_receiving:
            self._is_receiving = True
            # uvloop makes the descriptor non-blocking, and `send` must block when the buffer is full.
            asyncio.get_running_loop().add_reader(self.fileno(), self._receive_message)
            self._channel.setblocking(True)

    def _receive_message(self) -> None:
        try:
            packet = self._channel.recv(MAX_MESSAGE_SIZE, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except ConnectionResetError:
            packet = b""
        if not packet:
            asyncio.get_running_loop().remove_reader(self.fileno())
            raise ConnectionError("the sandbox supervisor has exited")
        self._dispatcher.dispatch_packet(packet)
