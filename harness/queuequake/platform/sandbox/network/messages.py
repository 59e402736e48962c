"""Messages between the trial and the network handler in its supervisor."""

from collections.abc import Mapping
from dataclasses import dataclass

from queuequake.scenario.addresses import IpEndpoint, NamedEndpoint


@dataclass(frozen=True)
class SetHarnessEndpoints:
    """To the handler: the stores, links and sink, which are reachable whether or not they are listening."""

    endpoints: frozenset[tuple[str, int]]


@dataclass(frozen=True)
class SetRedirects:
    """To the handler: the loopback ports that take `actor`'s TCP connections to these destinations.

    The entry for the actor None applies to every name that has none of its own.
    """

    actor: str | None
    ports: Mapping[IpEndpoint | NamedEndpoint, int]


@dataclass(frozen=True)
class AddStoreRedirect:
    """To the handler: `actor`'s TCP connections to a store's ports, on any host, go to `target_port`.

    That is unless they are allowed or reach a listener of the trial. None is as in SetRedirects.
    """

    actor: str | None
    store: str
    default_port: int
    variable_port: int  # in the actor's variables; libpq takes PGPORT for an address without a port
    target_port: int


class RequestBlockedCounts:
    """To the handler, which replies with a BlockedCount or a StoreRedirected for each actor and address."""


@dataclass(frozen=True)
class StoreRedirected:
    address: str
    actor: str
    store: str


@dataclass(frozen=True)
class BlockedCount:
    address: str
    actor: str
    count: int


class ResolveAllowedHosts:
    """To the handler, which looks up the host names in `app.allow` and replies with AllowedHostsResolved."""


class AllowedHostsResolved:
    pass
