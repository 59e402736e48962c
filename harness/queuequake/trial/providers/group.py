"""A listener for each actor and address, so that the port tells which actor is calling."""

import asyncio
import ssl
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path

from queuequake.scenario.addresses import IpEndpoint, NamedEndpoint
from queuequake.scenario.effect_sources import ProviderAddress, parse_provider_address
from queuequake.scenario.model import Case, EffectSpec
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.providers.provider import Provider
from queuequake.trial.sink.calls import Caller
from queuequake.trial.sink.server import SinkServer
lazy from queuequake.trial.providers.certificates import TrialAuthority
lazy from queuequake.trial.providers.http import HttpProviderConnection
lazy from queuequake.trial.providers.smtp import SmtpProviderConnection

type Redirects = dict[IpEndpoint | NamedEndpoint, int]


class ProviderGroup:
    def __init__(
        self, context: TrialContext, jobs: JobRegistry, sink: SinkServer, case: Case, directory: Path
    ) -> None:
        self._sink = sink
        self._directory = directory
        self._has_allowed_hosts = bool(case.app and case.app.allow)
        effects: dict[ProviderAddress, dict[str, EffectSpec]] = {}
        for name, spec in case.declared_effects.items():
            if spec.is_provided:
                effects.setdefault(parse_provider_address(spec.http, spec.smtp), {})[name] = spec
        self._providers = {address: Provider(context, jobs, sink, each) for address, each in effects.items()}

    @property
    def addresses(self) -> list[ProviderAddress]:
        return list(self._providers)

    @cached_property
    def _authority(self) -> TrialAuthority:
        return TrialAuthority(self._directory, includes_system_roots=self._has_allowed_hosts)

    def build_variables(self, caller_variables: Mapping[str, str]) -> dict[str, str]:
        has_tls = any(each.scheme != "http" for each in self._providers)
        return self._authority.build_variables(caller_variables) if has_tls else {}

    async def open_listeners(self, actor_names: Iterable[str]) -> dict[str | None, Redirects]:
        """Return where each actor's connections go. The entry for None is for commands such as `setup`."""
        redirects: dict[str | None, Redirects] = {name: {} for name in (*actor_names, None)}
        for address, provider in self._providers.items():
            tls_context = (
                self._authority.create_server_context(address.host) if address.scheme != "http" else None
            )
            for actor_name, ports in redirects.items():
                server = await asyncio.get_running_loop().create_server(
                    self._build_factory(address, provider, actor_name, tls_context),
                    "127.0.0.1",
                    0,
                    ssl=tls_context if address.has_implicit_tls else None,
                    backlog=1024,
                )
                ports |= dict.fromkeys(address.list_endpoints(), server.sockets[0].getsockname()[1])
        return redirects

    def _build_factory(
        self,
        address: ProviderAddress,
        provider: Provider,
        actor_name: str | None,
        tls_context: ssl.SSLContext | None,
    ) -> Callable[[], asyncio.Protocol]:
        create_connection: Callable[[Provider, Caller], asyncio.Protocol] = HttpProviderConnection
        if address.scheme == "smtp":
            starttls_context = None if address.has_implicit_tls else tls_context
            create_connection = partial(SmtpProviderConnection, tls_context=starttls_context)
        return lambda: create_connection(
            provider, self._sink.current_callers.get(actor_name or "") or Caller(None)
        )
