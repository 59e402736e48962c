"""The addresses that host names have inside a trial."""

import socket
from collections.abc import Callable, Collection
from functools import partial
from ipaddress import IPv4Address

from queuequake import limits
from queuequake.platform.sandbox.network.lookup import HostLookup, LookupResult
from queuequake.platform.sandbox.network.sockaddr import LOOPBACK
from queuequake.scenario.addresses import IpAddress, IpEndpoint, NamedEndpoint

_FIRST_PLACEHOLDER = IPv4Address("127.113.0.1")


class HostTable:
    """A name in `app.allow` has its real addresses, and any other a placeholder on loopback of its own."""

    def __init__(
        self, allowed: Collection[NamedEndpoint], lookup: HostLookup, allow: Callable[[IpEndpoint], object]
    ) -> None:
        self._allowed = allowed
        self._lookup = lookup
        self._allow = allow
        self.allowed_hosts = {endpoint.host for endpoint in allowed}
        self._placeholders: dict[str, IpAddress] = {}
        self._hosts: dict[IpAddress, str] = {}

    def resolve_allowed_hosts(self, on_done: Callable[[], object]) -> None:
        """Call before the app starts: it finds a name in /etc/hosts without sending a query."""
        pending = set(self.allowed_hosts)

        def finish_host(host: str, result: LookupResult) -> None:
            self._allow_addresses(host, result)
            pending.remove(host)
            if not pending:
                on_done()

        for host in self.allowed_hosts:
            self._lookup.resolve_host(host, partial(finish_host, host))
        if not self.allowed_hosts:
            on_done()

    def resolve_host(self, host: str, callback: Callable[[LookupResult], object]) -> None:
        def finish_lookup(result: LookupResult) -> None:
            self._hosts |= dict.fromkeys(self._allow_addresses(host, result), host)
            callback(result)

        if host in self.allowed_hosts:
            self._lookup.resolve_host(host, finish_lookup)
        elif host.rpartition(".")[2] == "localhost" or host == socket.gethostname().lower():
            callback([LOOPBACK])
        elif host in self._placeholders or len(self._placeholders) < limits.HOST_NAMES:
            ip = self._placeholders.setdefault(host, _FIRST_PLACEHOLDER + len(self._placeholders))
            self._hosts[ip] = host
            callback([ip])
        else:
            callback(OSError(f"over the limit of {limits.HOST_NAMES:,} host names"))

    def is_placeholder(self, ip: IpAddress) -> bool:
        return ip in self._hosts and self._hosts[ip] in self._placeholders

    def get_named_endpoint(self, endpoint: IpEndpoint) -> IpEndpoint | NamedEndpoint:
        """Return `endpoint` with the host name that the app looked up, if it looked one up."""
        host = self._hosts.get(endpoint.ip)
        return NamedEndpoint(host, endpoint.port) if host else endpoint

    def _allow_addresses(self, host: str, result: LookupResult) -> list[IpAddress]:
        addresses = [] if isinstance(result, OSError) else result
        for port in (endpoint.port for endpoint in self._allowed if endpoint.host == host):
            for ip in addresses:
                self._allow(IpEndpoint(ip, port))
        return addresses
