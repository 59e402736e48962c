"""The trial's side of isolation. `platform.sandbox.network` decides the connections."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from queuequake.errors import Unavailable
from queuequake.history.events import ConnectionBlocked, ConnectionRedirected
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.network.messages import (
    AddStoreRedirect,
    AllowedHostsResolved,
    BlockedCount,
    RequestBlockedCounts,
    ResolveAllowedHosts,
    SetHarnessEndpoints,
    SetRedirects,
    StoreRedirected,
)
from queuequake.platform.sandbox.probe import get_unavailable_reason
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.addresses import IpEndpoint, NamedEndpoint
from queuequake.stores.primary_replica import get_store_address
from queuequake.stores.store import Store
from queuequake.trial.context import TrialContext

_REPLY_TIMEOUT = 30.0


class Isolation:
    """`sandbox` is None if the trial needs none, or if this machine cannot provide one."""

    def __init__(self, context: TrialContext, sandbox: Sandbox | None, *, is_required: bool) -> None:
        self._context = context
        self._sandbox = sandbox
        self._is_required = is_required
        # Port 0 gives the address of a store that the trial lacks, which the kernel refuses by itself.
        self._allowed_ports = {0}

    async def start(self) -> None:
        """Call before the app's first command. Raises Unavailable if it could not be isolated."""
        if not self._is_required:
            return
        if not self._sandbox:
            raise Unavailable(
                f"this machine cannot isolate the app: {get_unavailable_reason()}. Allow ptrace and seccomp, "
                'or set `app.allow: ["*"]` to run the app with access to every address'
            )
        resolved = asyncio.Event()
        self._sandbox.subscribe(AllowedHostsResolved, lambda _: resolved.set())
        self._sandbox.send(ResolveAllowedHosts())
        await resolved.wait()

    def allow_ports(self, ports: Iterable[int]) -> None:
        self._allowed_ports.update(ports)

    def set_redirects(self, actor_name: str | None, ports: Mapping[IpEndpoint | NamedEndpoint, int]) -> None:
        """Send the actor's connections to these destinations to loopback ports. None is every command."""
        if ports and self._sandbox:
            self._sandbox.send(SetRedirects(actor_name, ports))

    def redirect_to_store(
        self, actor_name: str | None, store: Store, variable_port: int, target_port: int
    ) -> None:
        """See AddStoreRedirect."""
        if self._sandbox:
            self._sandbox.send(
                AddStoreRedirect(actor_name, store.name, store.default_port, variable_port, target_port)
            )

    def prepare_entry(self, name: str) -> tuple[list[int], Callable[[], object] | None]:
        """Return the `keep_fds` and `before_exec` that put a new process of `name` into the sandbox."""
        if not (sandbox := self._sandbox):
            return [], None
        if self._is_required:
            sandbox.send(SetHarnessEndpoints(frozenset(map(get_store_address, self._allowed_ports))))
        return [sandbox.fileno()], partial(sandbox.enter, name)

    async def record_blocked_addresses(self) -> None:
        """Call once, before the history ends."""
        if not (self._is_required and (sandbox := self._sandbox)):
            return
        context = self._context

        def record_count(blocked: BlockedCount) -> None:
            address = mask_secrets(blocked.address)
            context.record_event(
                ConnectionBlocked(context.clock.now(), address, blocked.actor, blocked.count)
            )

        def record_redirect(redirected: StoreRedirected) -> None:
            address = mask_secrets(redirected.address)
            context.record_event(
                ConnectionRedirected(context.clock.now(), address, redirected.actor, redirected.store)
            )

        sandbox.subscribe(BlockedCount, record_count)
        sandbox.subscribe(StoreRedirected, record_redirect)
        try:
            sandbox.send(RequestBlockedCounts())
            await asyncio.wait_for(sandbox.flush(), _REPLY_TIMEOUT)
        except ConnectionError, TimeoutError:
            context.record_error("the sandbox supervisor did not report the blocked addresses")
