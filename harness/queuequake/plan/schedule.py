"""Validation of a case's faults: each has a known type, an existing target and a trigger that can fire."""

import difflib
import graphlib
import re
from collections.abc import Mapping

from queuequake.errors import unknown
from queuequake.extend import Program
from queuequake.faults import FAULT_TYPES
from queuequake.faults.action import QueueAction
from queuequake.scenario.convert import convert_remaining_keys
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import BUILT_IN_POINTS, JOB_DONE_SIGNAL, Case, FaultSpec
from queuequake.stores import STORES
from queuequake.stores.store import Store
from queuequake.trial.nemesis.fault import Fault, Target, TargetKind


def get_fault_types(kinds: tuple[TargetKind, ...]) -> dict[str, type[Fault]]:
    return {each.name: each for each in FAULT_TYPES if not set(kinds).isdisjoint(each.traits.target_kinds)}


def build_faults(
    parsed: ParsedCase, program: Program, stores: Mapping[str, Store], targets: Mapping[str, Target]
) -> list[Fault]:
    faults = []
    wire_fault_ids = [spec.id for spec in parsed.case.faults if spec.id and spec.wire]
    for index, spec in enumerate(parsed.case.faults):
        fault_type, store = _find_fault_type(parsed, index, program, targets), stores.get(spec.target)
        node, traits = parsed.find_node("faults", index), fault_type.traits
        options = convert_remaining_keys(node, traits.options_type, "a fault", outer=FaultSpec)
        faults.append(fault := fault_type(spec, options, targets[spec.target]))
        try:
            _check_timing(parsed.case, spec, fault_type)
            _check_capability(fault, store)
            fault.validate(store)
        except ValueError as error:
            raise parsed.build_error(str(error), "faults", index) from None
        if spec.at and (message := _get_point_error(spec.at, program)):
            raise parsed.build_error(message, "faults", index, "at")
        if spec.wire and spec.wire.connection not in (None, *wire_fault_ids):
            message = unknown("fault with a wire trigger", str(spec.wire.connection), wire_fault_ids)
            raise parsed.build_error(message, "faults", index, "wire", "connection")
    _check_signal_dependencies(parsed, faults)
    return faults


def _find_fault_type(
    parsed: ParsedCase, index: int, program: Program, targets: Mapping[str, Target]
) -> type[Fault]:
    spec = parsed.case.faults[index]
    names = {fault_type.name for fault_type in FAULT_TYPES} | set(program.actions)
    if spec.do not in names:
        raise parsed.build_error(unknown("fault", spec.do, names), "faults", index, "do")
    if spec.target not in targets:
        absence_reasons = {
            "relay": "this queue has no relay",
            "replica": "there is none without `topology: replica`",
        } | {store: f"this case starts no {store}" for store in STORES}
        prefix = f"{absence_reasons[spec.target]}: " if spec.target in absence_reasons else ""
        raise parsed.build_error(prefix + unknown("target", spec.target, targets), "faults", index, "target")
    fault_types = get_fault_types(targets[spec.target].kinds)
    if "queue" in targets[spec.target].kinds:
        fault_types |= dict.fromkeys(program.actions, QueueAction)
    if spec.do not in fault_types:
        valid_targets = [
            name
            for name, each in targets.items()
            if spec.do in get_fault_types(each.kinds) and not re.search(r"-[0-9]+$", name)
        ]
        message = (
            f"{spec.do!r} takes the target {' or '.join(valid_targets or ['queue'])}; for {spec.target!r}: "
        )
        raise parsed.build_error(message + unknown("fault", spec.do, fault_types), "faults", index, "target")
    return fault_types[spec.do]


def _check_capability(fault: Fault, store: Store | None) -> None:
    capability = fault.traits.store_capability
    if capability and not isinstance(store, capability):
        supported = " or ".join(
            name for name, store_type in STORES.items() if issubclass(store_type, capability)
        )
        raise ValueError(
            f"`do: {fault.spec.do}` is not supported on {fault.spec.target}; it requires {supported}"
        )


def _check_timing(case: Case, spec: FaultSpec, fault_type: type[Fault]) -> None:
    job_count = sum(batch.count for batch in case.jobs)
    errors = {
        "a fault needs a trigger: `at`, `time`, `when` or `wire`": not (
            spec.at or spec.time or spec.when or spec.wire
        ),
        "give `at` or `wire`, not both": spec.at and spec.wire,
        "`job` goes with `at`": spec.job and not spec.at,
        f"there is no job {spec.job}: the case has {job_count}": isinstance(spec.job, int)
        and spec.job > job_count,
        "give `for` or `until`, not both": spec.until and spec.lasts is not None,
        f"{spec.do!r} happens once, so it takes neither `for` nor `until`": fault_type.traits.default_duration
        is None
        and (spec.until or spec.lasts is not None),
    }
    for message, applies in errors.items():
        if applies:
            raise ValueError(message)


def _get_point_error(point: str, program: Program) -> str | None:
    if point in BUILT_IN_POINTS or point in (program.points or ()):
        return None
    if program.points is not None:
        return unknown("point", point, [*BUILT_IN_POINTS, *program.points])
    if difflib.get_close_matches(point, BUILT_IN_POINTS, cutoff=0.85):
        return unknown("point", point, BUILT_IN_POINTS) + " List it under app.points if it is the app's own."
    return "a point's name cannot contain a space, comma or slash" if set(point) & set(" ,/") else None


def _check_signal_dependencies(parsed: ParsedCase, faults: list[Fault]) -> None:
    """Check that each `when` and `until` names a signal that can occur."""
    case = parsed.case
    dependencies: dict[str, list[str]] = {"enqueued": []}
    unreachable_signals = set()
    for index, spec in enumerate(case.faults):
        if spec.id and f"{spec.id}.fired" in dependencies:
            raise parsed.build_error(f"two faults have the id {spec.id!r}", "faults", index, "id")
        if spec.id:
            dependencies[f"{spec.id}.fired"] = [spec.when] if spec.when else []
            dependencies[f"{spec.id}.healed"] = [f"{spec.id}.fired", *([spec.until] if spec.until else [])]
        if faults[index].duration == "forever":
            unreachable_signals.add(f"{spec.id}.healed")
    waits = [(("jobs", index, "when"), batch.when) for index, batch in enumerate(case.jobs)]
    for index, spec in enumerate(case.faults):
        waits += [(("faults", index, "when"), spec.when), (("faults", index, "until"), spec.until)]
    job_count = sum(batch.count for batch in case.jobs)
    for path, signal in waits:
        if match := re.fullmatch(JOB_DONE_SIGNAL.format("([1-9][0-9]{0,8})"), signal or ""):
            if int(match[1]) > job_count:
                raise parsed.build_error(f"there is no job {match[1]}: the case has {job_count}", *path)
            dependencies[JOB_DONE_SIGNAL.format(match[1])] = []
        if signal and signal not in dependencies:
            raise parsed.build_error(unknown("event", signal, dependencies), *path)
        if signal in unreachable_signals:
            raise parsed.build_error(f"{signal} never occurs: that fault lasts forever", *path)
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as cycle:
        raise parsed.build_error(
            f"faults wait for each other: {' > '.join(cycle.args[1])}", "faults"
        ) from None
