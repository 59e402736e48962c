"""What happens to a connection or a datagram, by its destination."""

import errno
import os
import re
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from ipaddress import ip_address
from pathlib import Path

from queuequake.platform.sandbox.network.blocked import BlockedCounter, LocalName
from queuequake.platform.sandbox.network.datagrams import DatagramRedirects, Reply, send_datagram
from queuequake.platform.sandbox.network.hosts import HostTable
from queuequake.platform.sandbox.network.listeners import Listeners, Owner
from queuequake.platform.sandbox.network.lookup import HostLookup
from queuequake.platform.sandbox.network.sockaddr import FAMILIES, LOOPBACK
from queuequake.platform.sandbox.network.store_redirects import StoreRedirects
from queuequake.scenario.addresses import Endpoint, IpEndpoint, NamedEndpoint, UnixEndpoint
lazy from queuequake.platform.sandbox.network.resolver import StubResolver
lazy from queuequake.platform.sandbox.supervisor import Supervisor
lazy from queuequake.platform.sandbox.syscall import Syscall

_DNS_PORT = 53
# By the kernel's name for a socket's protocol.
_TRANSPORTS = {b"TCP": "tcp", b"MPTCP": "tcp", b"UDP": "udp"}
# The C library's user and group look-ups have no other way to these databases.
_USER_DATABASES = re.compile(
    r"(/var)?/run/(systemd/userdb/[^/]+|nslcd/socket|(samba/)?winbindd/pipe)|/var/lib/sss/pipes/nss"
)
# These would send a host look-up out of the trial. When refused, the C library falls back to DNS.
_HOST_RESOLVERS = re.compile(r"(/var)?/run/(nscd/socket|systemd/resolve/[^/]+|avahi-daemon/socket)")
_SYSTEM_LOGS = re.compile(r"/dev/log|(/var)?/run/(syslog|systemd/journal/(socket|dev-log))")
_OWN_PROC_DIRECTORY = re.compile(r"^(/proc/(thread-)?self(?=/)|/dev(?=/fd/))")


@dataclass(frozen=True)
class Refuse:
    address: str | None  # as it is listed; None if it is not
    local_name: LocalName | None = None  # it is not listed if the trial binds this later
    is_unbound: bool = False  # the address is local, and nothing receives at it
    errno: int = errno.ECONNREFUSED


@dataclass(frozen=True)
class Redirect:
    endpoint: IpEndpoint | UnixEndpoint


# None lets the call run unchanged.
type Decision = Refuse | Redirect | None


class Policy:
    def __init__(self, supervisor: Supervisor, allowed: Collection[Endpoint], cwd: str) -> None:
        """A relative path in `allowed` is relative to `cwd`."""
        self._supervisor = supervisor
        self._listeners = Listeners(supervisor.trial_pid)
        self._harness_endpoints: set[IpEndpoint] = set()
        self._redirect_ports: dict[str | None, Mapping[IpEndpoint | NamedEndpoint, int]] = {None: {}}
        self._allowed: set[Endpoint] = set()
        self._allowed_paths: list[Path] = []
        self.blocked = BlockedCounter()
        self.stores = StoreRedirects()
        self.redirects = DatagramRedirects(supervisor)
        named = [endpoint for endpoint in allowed if isinstance(endpoint, NamedEndpoint)]
        self.hosts = HostTable(named, HostLookup(supervisor), self._allow_endpoint)
        for endpoint in allowed:
            if isinstance(endpoint, UnixEndpoint) and not endpoint.is_abstract:
                self._allowed_paths.append(Path(cwd, endpoint.name))
            else:
                self._allow_endpoint(endpoint)

    @cached_property
    def _resolver(self) -> StubResolver:
        return StubResolver(self._supervisor, self.hosts)

    def set_harness_endpoints(self, endpoints: Collection[tuple[str, int]]) -> None:
        previous = self._harness_endpoints
        self._harness_endpoints = {IpEndpoint(ip_address(host), port) for host, port in endpoints}
        for endpoint in self._harness_endpoints - previous:
            self.blocked.expect_listener(endpoint.port)

    def set_redirects(self, actor: str | None, ports: Mapping[IpEndpoint | NamedEndpoint, int]) -> None:
        self._redirect_ports[actor] = ports

    def _find_redirect(self, call: Syscall, endpoint: IpEndpoint) -> Redirect | None:
        ports = self._redirect_ports.get(call.actor, self._redirect_ports[None])
        port = ports.get(self.hosts.get_named_endpoint(endpoint)) or ports.get(endpoint)
        return Redirect(IpEndpoint(LOOPBACK, port)) if port and _get_transport(call) == "tcp" else None

    def record_bind(self, call: Syscall, endpoint: IpEndpoint | UnixEndpoint) -> None:
        if isinstance(endpoint, IpEndpoint):
            self.blocked.expect_listener(endpoint.port)
            self.stores.exempt_loopback_port(endpoint.port)
        elif endpoint.is_abstract:
            self.blocked.expect_listener(str(endpoint))
        elif endpoint.name:
            path = _get_tracee_path(call, endpoint.name)
            self._listeners.add_socket_file(path)
            self.blocked.expect_listener(os.path.realpath(path))

    def decide_destination(self, call: Syscall, endpoint: IpEndpoint | UnixEndpoint) -> Decision:
        if isinstance(endpoint, IpEndpoint) and (redirect := self._find_redirect(call, endpoint)):
            return redirect
        if endpoint in self._allowed:
            return None
        if isinstance(endpoint, IpEndpoint):
            return self._decide_ip(call, endpoint)
        if not endpoint.is_abstract:
            return self._decide_path(call, endpoint.name)
        owner = self._listeners.get_abstract_owner(endpoint)
        if owner is Owner.TRIAL:
            return None
        return Refuse(str(endpoint), str(endpoint), is_unbound=owner is Owner.NOBODY)

    def _allow_endpoint(self, endpoint: Endpoint) -> None:
        self._allowed.add(endpoint)
        if isinstance(endpoint, IpEndpoint) and endpoint.ip.is_loopback:
            self.blocked.expect_listener(endpoint.port)
            self.stores.exempt_loopback_port(endpoint.port)

    def _decide_ip(self, call: Syscall, endpoint: IpEndpoint) -> Decision:
        transport = _get_transport(call)
        if transport == "tcp" and endpoint in self._harness_endpoints:
            return None
        if transport == "udp" and endpoint in self.redirects.original_destinations:
            return None
        owner = Owner.OTHER
        if transport and not self.hosts.is_placeholder(endpoint.ip):
            owner = self._listeners.get_ip_owner(endpoint, transport)
        if owner is Owner.TRIAL:
            self.blocked.expect_listener(endpoint.port)
            return None
        address = str(self.hosts.get_named_endpoint(endpoint))
        refusal = (
            Refuse(address, endpoint.port, is_unbound=True) if owner is Owner.NOBODY else Refuse(address)
        )
        replacement = None
        if endpoint.port == _DNS_PORT and transport == "tcp":
            replacement = self._resolver.tcp_endpoint
        elif transport == "tcp":
            is_loopback = endpoint.ip.is_loopback and not self.hosts.is_placeholder(endpoint.ip)
            replacement = self.stores.redirect_connection(
                call.actor, endpoint.port, address, is_loopback=is_loopback
            )
        elif endpoint.port == _DNS_PORT and transport == "udp":
            replacement = self.redirects.open_endpoint(endpoint, None, self._resolver.answer_query)
        elif call.name == "connect" and transport == "udp":
            # This sends nothing, and is how programs find their own address or sort a host's. What is
            # written to the socket later names no destination, so it must go where it can be counted.
            receive = partial(self._receive_datagram, endpoint, refusal, call.actor)
            replacement = self.redirects.open_endpoint(endpoint, call.actor, receive)
        return Redirect(replacement) if replacement else refusal

    def _receive_datagram(
        self, destination: IpEndpoint, refusal: Refuse, actor: str, data: bytes, reply: Reply
    ) -> None:
        # The trial may have bound the port since the client connected.
        if refusal.is_unbound and self._listeners.get_ip_owner(destination, "udp") is Owner.TRIAL:
            with socket.socket(
                FAMILIES[destination.ip.version], socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
            ) as sender:
                send_datagram(sender, (str(destination.ip), destination.port), data)
        else:
            self.count_refusal(refusal, actor)

    def count_refusal(self, refusal: Refuse, actor: str) -> None:
        if refusal.address is not None:
            self.blocked.count_refusal(refusal.address, actor, refusal.local_name, refusal.is_unbound)

    def _decide_path(self, call: Syscall, name: str) -> Decision:
        if not name:
            return Refuse(None, errno=errno.EINVAL)
        path = _get_tracee_path(call, name)
        real_path = os.path.realpath(path)
        if _USER_DATABASES.fullmatch(name) or real_path in map(os.path.realpath, self._allowed_paths):
            return None
        if _HOST_RESOLVERS.fullmatch(name):
            return Refuse(None)
        if _SYSTEM_LOGS.fullmatch(name):
            # Some logging libraries exit if they cannot connect.
            return Redirect(self.redirects.discard_endpoint)
        try:
            owner = self._listeners.get_file_owner(path)
        except OSError as error:
            # A server that finds ECONNREFUSED at its own path would try to remove a stale file.
            return Refuse(real_path, real_path, is_unbound=True, errno=error.errno or errno.ECONNREFUSED)
        return None if owner is Owner.TRIAL else Refuse(real_path, real_path)


def _get_transport(call: Syscall) -> str | None:
    """Return "tcp" or "udp" for the socket in the call's first argument, or None for another protocol."""
    try:
        protocol = os.getxattr(
            f"/proc/{call.tid}/fd/{call.arguments[0] & 0xFFFFFFFF}", "system.sockprotoname"
        )
    except FileNotFoundError:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF)) from None
    return _TRANSPORTS.get(protocol.rstrip(b"\0").removesuffix(b"v6"))


def _get_tracee_path(call: Syscall, name: str) -> str:
    """Return a path at which the supervisor finds the file that the tracee knows as `name`."""
    return str(Path(f"/proc/{call.tid}/cwd", _OWN_PROC_DIRECTORY.sub(f"/proc/{call.tid}", name)))
