"""Sends connections to a store's port, on any host, to the trial's own store."""

from queuequake import limits
from queuequake.platform.sandbox.network.messages import AddStoreRedirect, StoreRedirected
from queuequake.platform.sandbox.network.sockaddr import LOOPBACK
from queuequake.scenario.addresses import IpEndpoint


class StoreRedirects:
    def __init__(self) -> None:
        self._redirects_by_actor: dict[str | None, list[AddStoreRedirect]] = {None: []}
        self._exempt_ports: set[int] = set()
        self.redirected: dict[StoreRedirected, None] = {}  # an ordered set

    def add_redirect(self, redirect: AddStoreRedirect) -> None:
        self._redirects_by_actor.setdefault(redirect.actor, []).append(redirect)
        # On loopback that port is the store itself, where the app may use roles and databases of its own.
        self.exempt_loopback_port(redirect.variable_port)

    def exempt_loopback_port(self, port: int) -> None:
        """Stop redirecting `port` on loopback, where the app has a server of its own.

        Its clients would otherwise reach the store while it restarts, or by trying ::1 before 127.0.0.1.
        """
        self._exempt_ports.add(port)

    def redirect_connection(
        self, actor: str, port: int, address: str, *, is_loopback: bool
    ) -> IpEndpoint | None:
        """Return the new destination, if there is one, and record `address` as redirected."""
        if is_loopback and port in self._exempt_ports:
            return None
        for redirect in self._redirects_by_actor.get(actor, self._redirects_by_actor[None]):
            if port in (redirect.default_port, redirect.variable_port):
                # `variable_port` differs for each actor and trial, and stands for the default port.
                address = f"{address.rpartition(':')[0]}:{redirect.default_port}"
                if len(self.redirected) < limits.BLOCKED_ADDRESSES:
                    self.redirected[StoreRedirected(address, actor, redirect.store)] = None
                return IpEndpoint(LOOPBACK, redirect.target_port)
        return None
