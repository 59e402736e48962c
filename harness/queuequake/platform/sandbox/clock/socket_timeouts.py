"""Timeouts that belong to a socket and not to a call: SO_RCVTIMEO and SO_SNDTIMEO."""

import errno
import socket

from queuequake.platform.sandbox.clock.tcp import find_listener
from queuequake.platform.sandbox.clock.waits import Arguments, TimeFormat, WaitSpec, to_int
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess
from queuequake.platform.seccomp import ArgumentCondition, Rule

# Each option also has a number for 64-bit time, with the same struct on a 64-bit machine.
_OPTIONS = {
    socket.SO_RCVTIMEO: socket.SO_RCVTIMEO,
    66: socket.SO_RCVTIMEO,
    socket.SO_SNDTIMEO: socket.SO_SNDTIMEO,
    67: socket.SO_SNDTIMEO,
}
SOCKET_TIMEOUT_RULES = tuple(
    Rule("setsockopt", (ArgumentCondition(1, socket.SOL_SOCKET), ArgumentCondition(2, option)))
    for option in _OPTIONS
)
_OPTION_BY_CALL = {
    **dict.fromkeys(
        ("read", "readv", "recvfrom", "recvmsg", "recvmmsg", "accept", "accept4"), socket.SO_RCVTIMEO
    ),
    **dict.fromkeys(("write", "writev", "sendto", "sendmsg", "sendmmsg", "sendfile"), socket.SO_SNDTIMEO),
    "connect": socket.SO_SNDTIMEO,
}
_TRANSFER_SPEC = WaitSpec(0, timeout_errno=errno.EAGAIN)
_CONNECT_SPEC = WaitSpec(0, timeout_errno=errno.EINPROGRESS)


class SocketTimeouts:
    def __init__(self) -> None:
        self._timeouts: dict[tuple[str, int], int] = {}  # by socket and option; 0 for none

    def record_option(self, call: Syscall, process: TracedProcess) -> None:
        """Handle a trapped `setsockopt`."""
        key = (process.read_fd_target(to_int(call.arguments[0])), _OPTIONS[to_int(call.arguments[2])])

        def record_result(result: int) -> None:
            if not result:
                # The kernel accepts negative seconds, as a timeout that has always expired.
                is_negative = call.read_memory(call.arguments[3], 8)[-1] & 0x80
                self._timeouts[key] = (
                    0 if is_negative else TimeFormat.TIMEVAL.read(process, call.arguments[3])
                )

        call.on_exit(record_result)

    def find_timeout(
        self, process: TracedProcess, name: str, arguments: Arguments
    ) -> tuple[WaitSpec, int] | None:
        """Return how the blocked call `name` times out, and after how many nanoseconds, if it does."""
        if not self._timeouts or not (option := _OPTION_BY_CALL.get(name)):
            return None
        target = process.read_fd_target(to_int(arguments[0]))
        if target.startswith("socket:") and (target, option) not in self._timeouts:
            # An accepted TCP socket inherits the options of its listener.
            self._timeouts[target, option] = self._timeouts.get((find_listener(target) or "", option), 0)
        timeout = self._timeouts.get((target, option))
        return (_CONNECT_SPEC if name == "connect" else _TRANSFER_SPEC, timeout) if timeout else None
