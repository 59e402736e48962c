"""Validation of a parsed case, and its expansion to a runnable one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, cast

from queuequake import limits
from queuequake.check.registry import COUNT_NAMES, METRIC_UNITS
from queuequake.errors import BadInput, unknown
from queuequake.extend import Program
from queuequake.faults import FAULT_TYPES
from queuequake.history.manifest import ComparisonCell, SweepCell
from queuequake.plan.clock import build_clock_spec
from queuequake.plan.effects import validate_effects
from queuequake.plan.programs import build_program
from queuequake.plan.properties import validate_properties, validate_sibling_properties
from queuequake.plan.schedule import build_faults
from queuequake.plan.targets import build_actor_specs, list_targets
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.load import Overrides, ParsedCase, Scenario, parse_cases
from queuequake.scenario.merge import assign_path
from queuequake.scenario.tree import from_python, to_python
from queuequake.stores import STORES
from queuequake.stores.store import HasMemoryLimit, Store, StoreSpec
from queuequake.trial.sink.idempotency import IDEMPOTENCY_POLICIES
from queuequake.trial.spec import LINK_METRIC_UNITS, CaseSetup

_TIMED_UNITS = ("s", "/s")
_MIN_COARSE_SECONDS = 120.0


@dataclass(frozen=True, kw_only=True)
class CasePlan:
    scenario: Scenario
    setup: CaseSetup
    is_exclusive: bool  # no other trial runs concurrently with its trials
    repeat_command: str | None = None  # the command that runs it again, if not the default one
    comparison_cell: ComparisonCell | None = None
    sweep_cell: SweepCell | None = None

    @property
    def name(self) -> str:
        return self.setup.name

    @property
    def required_siblings(self) -> set[str]:
        """The sibling cases that its verdict depends on."""
        case = self.setup.case
        return case.siblings | ({case.remedies} if case.remedies else set())


def plan_scenario(
    scenario: Scenario, overrides: Overrides = (), *, runtime: str = "process"
) -> list[CasePlan]:
    parsed_cases = parse_cases(scenario, overrides)
    names = [parsed.name for parsed in parsed_cases]
    named_metrics = frozenset(
        name for parsed in parsed_cases for name in parsed.case.expect | parsed.case.expect_some
    )
    setups = [replace(_build_setup(parsed, runtime), named_metrics=named_metrics) for parsed in parsed_cases]
    exclusive_names: set[str] = set()
    cases_by_name = {parsed.name: parsed.case for parsed in parsed_cases}
    for parsed, setup in zip(parsed_cases, setups, strict=True):
        validate_sibling_properties(parsed, cases_by_name)
        if _check_expectations(parsed, setup, names):
            exclusive_names |= {parsed.name, *parsed.case.siblings}
    return [
        CasePlan(scenario=scenario, setup=setup, is_exclusive=setup.name in exclusive_names)
        for setup in setups
    ]


def group_dependent_cases(cases: Sequence[CasePlan]) -> list[list[CasePlan]]:
    """Partition `cases` into groups that must run together, because of `required_siblings`."""
    groups = {(id(case.scenario), case.name): [case] for case in cases}
    for case in cases:
        for name in sorted(case.required_siblings):
            group, sibling_group = groups[id(case.scenario), case.name], groups[id(case.scenario), name]
            if group is not sibling_group:
                sibling_group.extend(group)
                groups.update({(id(case.scenario), member.name): sibling_group for member in group})
    return list({id(group): group for group in groups.values()}.values())


def select_cases(cases: Sequence[CasePlan], names: Collection[str]) -> list[CasePlan]:
    """Return the cases in `names`, and the siblings that they require."""
    case_names = [case.name for case in cases]
    for name in names:
        if name not in case_names:
            raise BadInput(unknown("case", name, case_names))
    selected = [case for case in cases if case.name in names]
    for case in selected:
        required = (
            other
            for other in cases
            if other.scenario is case.scenario and other.name in case.required_siblings
        )
        selected.extend(other for other in required if not any(other is member for member in selected))
    selected_ids = set(map(id, selected))
    return [case for case in cases if id(case) in selected_ids]


def _build_setup(parsed: ParsedCase, runtime: str) -> CaseSetup:
    case = parsed.case
    if not (0 if case.periodic else 1) <= sum(batch.count for batch in case.jobs) <= limits.JOBS:
        raise parsed.build_error(f"a case has from 1 to {limits.JOBS:,} jobs, or 0 with `periodic`", "jobs")
    if case.sink not in IDEMPOTENCY_POLICIES:
        raise parsed.build_error(unknown("sink", case.sink, IDEMPOTENCY_POLICIES), "sink")
    program = build_program(parsed)
    stores = _build_stores(parsed, program, runtime)
    sink_store = IDEMPOTENCY_POLICIES[case.sink].store_name
    validate_properties(parsed)
    validate_effects(parsed, has_postgres="postgres" in stores)
    document = _build_document(parsed)
    actors = build_actor_specs(parsed, program)
    faults = build_faults(parsed, program, stores, list_targets(actors, stores))
    return CaseSetup(
        scenario=parsed.scenario.name,
        name=parsed.name,
        case=case,
        document={"name": parsed.scenario.name} | {key.lower(): value for key, value in document.items()},
        runtime=runtime,
        program=program,
        stores=stores,
        sink_store=STORES[sink_store](_build_default_store_spec(parsed, sink_store, runtime))
        if sink_store
        else None,
        actors=actors,
        faults=faults,
        clock=build_clock_spec(parsed, program, faults, runtime),
    )


def _build_document(parsed: ParsedCase) -> dict[str, Any]:
    """Every scalar of a document is text, so a JSON body is kept as JSON text, with its types."""
    case, tree = parsed.case, parsed.tree
    bodies = {f"app.effects.{name}.reply": effect.reply for name, effect in case.declared_effects.items()}
    bodies["app.request.json"] = case.app.request.json if case.app and case.app.request else None
    for path, text in bodies.items():
        if text is not None:
            tree = assign_path(tree, path, from_python(text, tree.location))
    return cast(dict[str, Any], to_python(tree))


def _build_default_store_spec(parsed: ParsedCase, store: str, runtime: str) -> StoreSpec:
    image = parsed.case.images.get(store)
    return StoreSpec(
        settings={}, topology={}, version=None, image=image, runtime=runtime, simulate_disk=False
    )


def _build_stores(parsed: ParsedCase, program: Program, runtime: str) -> dict[str, Store]:
    case = parsed.case
    names = [name for name in STORES if name in program.stores or name in case.settings]
    components = {component for name in names for component in STORES[name].topology_components}
    for key, kind, specified, valid in (
        ("topology", "topology", case.topology, components),
        ("server", "server", case.server, STORES),
        ("images", "server", case.images, STORES),
    ):
        for name in specified:
            if name not in valid:
                raise parsed.build_error(unknown(kind, name, valid), key, name)
    disk_fault_names = {fault.name for fault in FAULT_TYPES if fault.traits.simulates_disk}
    memory_fault_names = {
        fault.name for fault in FAULT_TYPES if fault.traits.store_capability is HasMemoryLimit
    }
    stores = {}
    for name in names:
        spec = StoreSpec(
            settings=case.settings.get(name, {}),
            topology={
                component: case.topology[component]
                for component in STORES[name].topology_components
                if component in case.topology
            },
            version=case.server.get(name),
            image=case.images.get(name),
            runtime=runtime,
            simulate_disk=any(fault.target == name and fault.do in disk_fault_names for fault in case.faults),
            fills_memory=any(
                fault.target == name and fault.do in memory_fault_names for fault in case.faults
            ),
            directory=parsed.scenario.directory,
        )
        try:
            stores[name] = STORES[name](spec)
        except BadInput as error:
            raise parsed.build_error(str(error), *_find_invalid_key_path(name, spec, str(error))) from None
    return stores


def _find_invalid_key_path(store: str, spec: StoreSpec, message: str) -> tuple[str, ...]:
    """Return the path of the version or setting that alone makes `store` raise `message`."""

    def reproduces_error(partial_spec: StoreSpec) -> bool:
        try:
            STORES[store](partial_spec)
        except BadInput as error:
            return str(error) == message
        return False

    if reproduces_error(without_settings := replace(spec, settings={})):
        return (store,) if reproduces_error(replace(without_settings, version=None)) else ("server", store)
    keys = (
        key for key, value in spec.settings.items() if reproduces_error(replace(spec, settings={key: value}))
    )
    return store, *islice(keys, 1)


def get_measurement_units(stores: Iterable[Store | type[Store]]) -> dict[str, str]:
    """Return the unit of each count and metric that an expectation may name with `stores`."""
    store_units = {name: unit for store in stores for name, unit in store.metric_units.items()}
    return dict.fromkeys(COUNT_NAMES, "") | METRIC_UNITS | LINK_METRIC_UNITS | store_units


def _check_expectations(parsed: ParsedCase, setup: CaseSetup, case_names: Collection[str]) -> bool:
    """Validate the expectations, and return whether any bounds a duration or a rate."""
    case, sibling_names = parsed.case, [name for name in case_names if name != parsed.name]
    units = get_measurement_units(setup.stores.values())
    has_time_expectation = False
    for key, expectations in (("expect", case.expect), ("expect_some", case.expect_some)):
        for name, text in expectations.items():
            # A store's metric may be narrowed to one table or index, as in `table_size.jobs`.
            base_name = name.partition(".")[0]
            if name not in units and not any(
                base_name in store.metric_units for store in setup.stores.values()
            ):
                raise parsed.build_error(unknown("count or metric", name, units), key, name)
            bounds = parse_expectation(text)
            is_coarse = units[base_name] == "s" and all(
                not bound.sibling and bound.amount >= _MIN_COARSE_SECONDS for bound in bounds
            )
            # Other trials barely change a wait of minutes on the virtual clock.
            if not (is_coarse and setup.clock.prefers_virtual):
                has_time_expectation |= bool(bounds) and units[base_name] in _TIMED_UNITS
            for bound in bounds:
                if bound.sibling and bound.sibling not in case_names:
                    raise parsed.build_error(unknown("case", bound.sibling, sibling_names), key, name)
    if case.remedies and case.remedies not in sibling_names:
        raise parsed.build_error(unknown("case", case.remedies, sibling_names), "remedies")
    return has_time_expectation
