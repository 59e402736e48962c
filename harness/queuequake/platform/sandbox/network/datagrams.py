"""Datagram sockets of the supervisor, to which the app's sockets are redirected."""

import os
import socket
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, partial
from ipaddress import IPv6Address

from queuequake import limits
from queuequake.platform.sandbox.network.sockaddr import FAMILIES, LOOPBACK
from queuequake.scenario.addresses import IpEndpoint, UnixEndpoint
lazy from queuequake.platform.sandbox.supervisor import Supervisor

_MAX_DATAGRAM_BYTES = 65_535
_MAX_DATAGRAMS_PER_READ = 1_000  # so that a flood does not starve the tracees

type Reply = Callable[[bytes], None]
type Receiver = Callable[[bytes, Reply], object]


class DatagramRedirects:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._endpoints: dict[Hashable, IpEndpoint] = {}
        self._readers: list[Callable[[], None]] = []
        self.original_destinations: dict[IpEndpoint, IpEndpoint] = {}  # by the endpoint that replaces each

    def open_endpoint(
        self, destination: IpEndpoint, actor: str | None, receive: Receiver
    ) -> IpEndpoint | None:
        """Return the endpoint that replaces `destination` for `actor`, or None if there are too many."""
        key = (destination, actor)
        if key not in self._endpoints and len(self._endpoints) < limits.BLOCKED_ADDRESSES:
            # Of the same IP version, because getaddrinfo sorts by the source address that a connect selects.
            loopback = LOOPBACK if destination.ip.version == 4 else IPv6Address("::1")
            server = self._open_socket(FAMILIES[loopback.version], (str(loopback), 0), receive)
            self._endpoints[key] = IpEndpoint(loopback, server.getsockname()[1])
            self.original_destinations[self._endpoints[key]] = destination
        return self._endpoints.get(key)

    @cached_property
    def discard_endpoint(self) -> UnixEndpoint:
        # An empty name makes the kernel choose an abstract one.
        name = self._open_socket(socket.AF_UNIX, "", lambda data, reply: None).getsockname()
        return UnixEndpoint(os.fsdecode(name[1:]), is_abstract=True)

    def read_pending(self) -> None:
        for read in self._readers:
            read()

    def _open_socket(self, family: int, address: tuple[str, int] | str, receive: Receiver) -> socket.socket:
        server = socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        server.bind(address)
        self._readers.append(partial(_read_datagrams, server, receive))
        self._supervisor.add_reader(server.fileno(), self._readers[-1])
        return server


def _read_datagrams(server: socket.socket, receive: Receiver) -> None:
    for _ in range(_MAX_DATAGRAMS_PER_READ):
        try:
            data, client_address = server.recvfrom(_MAX_DATAGRAM_BYTES)
        except BlockingIOError:
            return
        receive(data, partial(send_datagram, server, client_address))


def send_datagram(sender: socket.socket, address: tuple[str, int], data: bytes) -> None:
    # A datagram that cannot be sent is dropped, as on a network.
    with suppress(OSError):
        sender.sendto(data, address)
