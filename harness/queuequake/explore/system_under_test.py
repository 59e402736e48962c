"""The system under test: a scenario's queue and servers, without its load, faults and expectations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from queuequake.errors import BadInput
from queuequake.execute.run import RunOptions
from queuequake.explore.properties import add_property_checks
from queuequake.plan.cases import CasePlan, plan_scenario, select_cases
from queuequake.plan.selection import plan_run
from queuequake.scenario.includes import resolve_includes
from queuequake.scenario.load import load_scenario_mapping
from queuequake.scenario.tree import is_null
from queuequake.trial.clock_spec import ClockSelection
from queuequake.trial.spec import CaseSetup

# A part of a scenario file, as it would be typed.
type Document = dict[str, Any]

_SYSTEM_KEYS = ("queue", "app", "redis", "postgres", "topology", "server", "images", "requires", "sink")
_KEPT_KEYS = (*_SYSTEM_KEYS, "clock", "recover_within", "observe", "periodic")


@dataclass(frozen=True, kw_only=True, eq=False)
class SystemUnderTest:
    name: str
    setup: CaseSetup  # of the case that it was taken from
    base_document: Document

    @property
    def clock(self) -> ClockSelection:
        return self.setup.clock.select_clock()

    @property
    def served_effects(self) -> list[str | None]:
        """The effects that the sink sees. None is the only one, where effects have no names."""
        case = self.setup.case
        return [*case.served_effects] if case.named_effects else [None]

    @property
    def process_names(self) -> list[str]:
        return list(dict.fromkeys(actor.process_name for actor in self.setup.actors if actor.process_name))

    def limit_to_one_instance(self, process_names: Collection[str]) -> SystemUnderTest:
        """Return a system in which those of `app.processes` run once, whatever `workers` is."""
        if not process_names:
            return self
        app = self.setup.case.app
        assert app
        counts = (
            {} if isinstance(app.processes, str) else {n: p.count for n, p in (app.processes or {}).items()}
        )
        counts |= dict.fromkeys(process_names, 1)
        processes = {
            actor.process_name: {"command": actor.command, "count": count}
            if (count := counts.get(actor.process_name))
            else actor.command
            for actor in self.setup.actors
            if actor.process_name
        }
        keys: Document = {"processes": processes}
        # It may be the `release` of a Procfile, which the document no longer names.
        keys |= {"setup": self.setup.program.setup} if self.setup.program.setup else {}
        kept = {key: value for key, value in self.base_document["app"].items() if key.lower() not in keys}
        return replace(self, base_document=self.base_document | {"app": kept | keys})

    def build_document(self, keys: Document) -> Document:
        """Return a self-contained scenario, which runs from any directory."""
        return {"name": self.name, **self.base_document, **self._add_property_checks(keys)}

    def _add_property_checks(self, keys: Document) -> Document:
        return add_property_checks(keys, self.setup.case, self.setup.program.lease)

    def plan_case(self, case: str, keys: Document, *, record_wire: bool = False) -> CasePlan:
        scenario = load_scenario_mapping(
            self.build_document({"cases": {case: self._add_property_checks(keys)}})
        )
        (planned,) = plan_scenario(scenario, runtime=self.setup.runtime)
        return replace(planned, setup=replace(planned.setup, record_wire=record_wire))


def load_systems(source: str, case_names: Sequence[str], options: RunOptions) -> list[SystemUnderTest]:
    """One for each case of the scenario, unless it differs from an earlier one only in what is dropped."""
    cases, _ = plan_run([source], options.overrides, runtime=options.runtime)
    if len(names := dict.fromkeys(case.scenario.name for case in cases)) != 1:
        raise BadInput(f"{source} stands for {len(names)} scenarios; name one of: {', '.join(names)}")
    if case_names:
        cases = [case for case in select_cases(cases, case_names) if case.name in case_names]
    distinct: list[SystemUnderTest] = []
    for case in cases:
        system = resolve_includes(_extract_system_document(case.setup), case.scenario.directory)
        if all(system != other.base_document for other in distinct):
            distinct.append(
                SystemUnderTest(
                    name=f"{case.scenario.name} ({case.name})", setup=case.setup, base_document=system
                )
            )
    return distinct if len(distinct) > 1 else [replace(distinct[0], name=cases[0].scenario.name)]


def _extract_system_document(setup: CaseSetup) -> Document:
    system = {key: value for key, value in setup.document.items() if key in _KEPT_KEYS}
    if setup.case.app:
        app = {key: value for key, value in system["app"].items() if key.lower() != "cwd"}
        system["app"] = app | {"cwd": setup.program.cwd}
    return system


def format_run_command(file: Path, options: RunOptions) -> str:
    """The command that runs a file which a sweep or a hunt wrote. Any `--set` is already in the file."""
    return replace(options, override_arguments=()).format_command_line("run", str(file))


def get_trial_count(options: RunOptions, default: int) -> int:
    """`--trials`. A scenario's own `trials` belongs to its own faults."""
    values = [value for path, value in options.overrides if path.lower() == "trials"]
    return int(str(values[-1])) if values and not is_null(values[-1]) else default
