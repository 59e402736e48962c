"""What a trial's process is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import convert, to_builtins

from queuequake.extend import Preset, Program
from queuequake.history.events import HISTORY_FORMAT_VERSION, TrialStarted
from queuequake.platform.sandbox.handler import Handler
from queuequake.platform.scenario_secrets import mask_scenario
from queuequake.scenario.addresses import ALLOW_ALL, parse_endpoint
from queuequake.scenario.model import Case
from queuequake.stores.store import Store
from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.clock_spec import ClockSpec
from queuequake.trial.nemesis.fault import Fault
from queuequake.trial.sink.idempotency import IDEMPOTENCY_POLICIES
lazy from queuequake.platform.sandbox.clock.handler import ClockHandler
lazy from queuequake.platform.sandbox.network.handler import NetworkHandler

LINK_METRIC_UNITS = {"idle_queries": "", "query_time": "s"}


@dataclass(frozen=True, kw_only=True)
class CaseSetup:
    """A case, validated and ready to run."""

    scenario: str
    name: str
    case: Case
    document: dict[str, Any]
    runtime: str
    program: Program
    actors: list[ActorSpec]
    stores: dict[str, Store]
    sink_store: Store | None  # where the sink keeps its idempotency keys, if not in memory
    faults: list[Fault]
    clock: ClockSpec
    named_metrics: frozenset[str] = frozenset()  # such as `table_size.jobs`, named by any of its siblings
    record_wire: bool = False  # write each exchange into the history

    @property
    def all_stores(self) -> list[Store]:
        return [*self.stores.values(), *([self.sink_store] if self.sink_store else [])]

    @property
    def is_isolated(self) -> bool:
        return self.case.app is not None and ALLOW_ALL not in self.case.app.allow

    def list_preload_modules(self) -> list[str]:
        """Return the modules that its trials would otherwise each import."""
        groups = [self.program.preload, *(store.preload for store in self.all_stores)]
        groups += [
            IDEMPOTENCY_POLICIES[self.case.sink].preload,
            *(each.traits.preload for each in self.faults),
        ]
        effects, app = self.case.declared_effects.values(), self.case.app
        sources = [*effects, *(app.checks.values() if app else ())]
        conditions = {
            "actors.http_producer": app and app.request,
            "providers.http": any(effect.http for effect in effects),
            "providers.smtp": any(effect.smtp for effect in effects),
            "providers.certificates": any(each.smtp or "https:" in (each.http or "") for each in effects),
            "inspection.sql": any(source.sql for source in sources),
        }
        groups.append(("cronsim", "zoneinfo") if self.case.periodic else ())
        groups.append(
            tuple(f"queuequake.trial.{name}" for name, is_needed in conditions.items() if is_needed)
        )
        return [module for modules in groups for module in modules]

    def create_sandbox_handlers(self) -> list[Handler] | None:
        """Return the handlers for a trial's supervisor, or None if the trial needs no supervisor."""
        handlers: list[Handler] = []
        if self.case.app and self.is_isolated:
            handlers.append(NetworkHandler(list(map(parse_endpoint, self.case.app.allow)), self.program.cwd))
        if self.clock.select_clock().is_virtual:
            handlers.append(ClockHandler(self.clock.start))
        return handlers or None

    def build_start_event(self, trial_number: int, seed: int) -> TrialStarted:
        """Masking the event also makes the scenario's secrets known to this process's logs."""
        inspect, document = self.program.inspect, mask_scenario(self.document).document
        return TrialStarted(
            0.0,
            format=HISTORY_FORMAT_VERSION,
            scenario=self.scenario,
            name=self.name,
            trial=trial_number,
            seed=seed,
            case=convert(mask_scenario(to_builtins(self.case)).document, Case),
            document=document,
            runtime=self.runtime,
            recovery=inspect.recovery if isinstance(inspect, Preset) else None,
        )


@dataclass(frozen=True, kw_only=True)
class TrialSpec:
    setup: CaseSetup
    number: int
    seed: int  # of the run
    directory: Path  # for the history and the logs
    environment: dict[str, str]  # the caller's
    requirements: dict[str, str]  # the variables under which the app finds its `requires`
    hold: bool = False  # keep the servers up afterwards
    is_verbose: bool = False
