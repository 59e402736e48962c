"""Finding data that TCP holds back until one of the kernel's own timers fires: see sock_diag(7).

With Nagle's algorithm and a delayed ACK, both ends of a connection sleep for 40 ms while a request is in
transit. The harness's own sockets prevent that with TCP_QUICKACK. This covers the actors' own listeners.
"""

import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from queuequake.platform.sandbox.clock.waits import to_int
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_DUMP_REQUEST_FLAGS = 0x301  # NLM_F_REQUEST | NLM_F_DUMP
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_INET_DIAG_INFO = 2
_LISTENING_STATES = 1 << 10
_CONNECTED_STATES = 0b11_0011_0010  # ESTABLISHED, FIN_WAIT1, FIN_WAIT2, CLOSE_WAIT and LAST_ACK
_REQUEST = struct.Struct("=IHH8xBBBxI48x")  # nlmsghdr and inet_diag_req_v2
_HEADER = struct.Struct("=IH10x")  # length, type
_PORTS = struct.Struct("!4xHH")
_MESSAGE = struct.Struct("=60xI4xI")  # inet_diag_msg: idiag_wqueue, idiag_inode
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_TCP_INFO = struct.Struct("=144xI80xI")  # tcpi_notsent_bytes, tcpi_snd_wnd


class TcpSocket(NamedTuple):
    name: str  # as the target of a link in /proc/PID/fd
    ports: tuple[int, int]  # local, remote
    has_delayed_data: bool


class ActorListeners:
    def __init__(self) -> None:
        self._ports: set[int] = set()
        self._may_have_connections = False  # from an actor to one of `_ports`

    def record_listener(self, call: Syscall, process: TracedProcess) -> None:
        """Handle a trapped `listen`."""
        target = process.read_fd_target(to_int(call.arguments[0]))

        def record_port(_: int) -> None:
            listeners = list_sockets(_LISTENING_STATES)
            self._ports.update(one.ports[0] for one in listeners if one.name == target)

        call.on_exit(record_port)

    def record_connection(self, call: Syscall, process: TracedProcess) -> None:
        """Handle a trapped `connect`. The port has the same offset in both families' addresses."""
        port = int.from_bytes(call.read_memory(call.arguments[1], 4)[2:])

        def record_result(_: int) -> None:
            self._may_have_connections = True

        # At its exit, so that no dump in between finds nothing. A call that blocks has sent no data yet.
        if port in self._ports:
            call.on_exit(record_result)

    def has_delayed_data(self) -> bool:
        # A dump takes a millisecond, since the kernel walks its whole table of connections.
        if not self._may_have_connections:
            return False
        sockets = [one for one in list_sockets(_CONNECTED_STATES) if not self._ports.isdisjoint(one.ports)]
        self._may_have_connections = bool(sockets)
        return any(one.has_delayed_data for one in sockets)


def find_listener(name: str) -> str | None:
    """Return the name of the listener that accepted the socket `name`, if it is TCP and one did."""
    ports = [one.ports[0] for one in list_sockets(_CONNECTED_STATES) if one.name == name]
    return next((one.name for one in list_sockets(_LISTENING_STATES) if one.ports[0] in ports), None)


def list_sockets(states: int) -> Iterator[TcpSocket]:
    """Yield the TCP sockets of this network namespace whose state is in the bit set `states`."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
        for family in (socket.AF_INET, socket.AF_INET6):
            header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST_FLAGS)
            netlink.send(
                _REQUEST.pack(*header, family, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), states)
            )
            yield from map(_parse_socket, _receive_messages(netlink))


def _receive_messages(netlink: socket.socket) -> Iterator[memoryview]:
    while data := memoryview(netlink.recv(1 << 16)):
        while data:
            length, message_type = _HEADER.unpack_from(data)
            if message_type in (_NLMSG_ERROR, _NLMSG_DONE):
                if error_number := -struct.unpack_from("i", data, _HEADER.size)[0]:
                    raise OSError(error_number, f"sock_diag failed: {os.strerror(error_number)}")
                return
            yield data[_HEADER.size : length]
            data = data[(length + 3) & ~3 :]


def _parse_socket(message: memoryview) -> TcpSocket:
    queue_size, inode = _MESSAGE.unpack_from(message)
    has_delayed_data = False
    attributes = message[_MESSAGE.size :]
    while queue_size and attributes:
        length, attribute_type = _ATTRIBUTE.unpack_from(attributes)
        if attribute_type == _INET_DIAG_INFO:
            unsent_size, window_size = _TCP_INFO.unpack_from(attributes, _ATTRIBUTE.size)
            # If the window is too small, the data waits for the peer to read, and not for a timer.
            has_delayed_data = 0 < unsent_size <= window_size
        attributes = attributes[(length + 3) & ~3 :]
    return TcpSocket(f"socket:[{inode}]", _PORTS.unpack_from(message), has_delayed_data)
