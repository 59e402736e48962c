"""Validation of `periodic`, and of the expectations on order, exclusion and delays."""

import time
from collections import Counter
from itertools import islice, takewhile

from queuequake import limits
from queuequake.check.checkers.delays import DELAY_ROUNDING
from queuequake.errors import unknown
from queuequake.scenario.cron import iterate_due_times
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import Case, PeriodicSpec

# Counted only in a case that names them.
OPT_IN_COUNTS = ("out_of_order", "overlaps", "early")


def validate_properties(parsed: ParsedCase) -> None:
    case = parsed.case
    if case.periodic:
        _validate_schedule(parsed, case.periodic)
    for index, batch in enumerate(case.jobs):
        if batch.unique and case.named_effects and not case.served_effects:
            raise parsed.build_error(f"`unique` needs {_SERVED_EFFECT}", "jobs", index, "unique")
    for key, expectations in (("expect", case.expect), ("expect_some", case.expect_some)):
        for name, text in expectations.items():
            if parse_expectation(text) and (requirement := _find_unmet_requirement(case, name)):
                raise parsed.build_error(f"{name} cannot be measured without {requirement}", key, name)


def validate_sibling_properties(parsed: ParsedCase, siblings: dict[str, Case]) -> None:
    """A sibling that does not check a count would be compared as if it were 0."""
    case = parsed.case
    for key, expectations in (("expect", case.expect), ("expect_some", case.expect_some)):
        for name in expectations.keys() & OPT_IN_COUNTS:
            for sibling in (bound.sibling for bound in parse_expectation(expectations[name])):
                if sibling in siblings and not siblings[sibling].has_expectation(name):
                    message = f"the case {sibling} does not check {name}; give it `expect: {{{name}: any}}`"
                    raise parsed.build_error(message, key, name)


_SERVED_EFFECT = "an effect that the harness sees happen, which one with `sql` or `command` is not"


def _find_unmet_requirement(case: Case, name: str) -> str | None:
    if name in OPT_IN_COUNTS and case.named_effects and not case.served_effects:
        return _SERVED_EFFECT
    group_sizes = Counter[str | None]()
    for batch in case.jobs:
        group_sizes[batch.group] += batch.count
    if has_groups := any(group_sizes):
        del group_sizes[None]
    match name:
        case "ticks_missed" | "ticks_repeated" | "ticks_due" | "tick_delay" if not case.periodic:
            return "`periodic`"
        case "out_of_order" if max(group_sizes.values(), default=0) < 2:
            return "two jobs of one `group`" if has_groups else "two jobs"
        case "max_in_flight_per_group" if not has_groups:
            return "a batch with `group`"
        case "overlaps" | "max_in_flight_per_group" if not _has_open_calls(case):
            return "`work`, or a freeze or a stall, to keep a call open"
        case "early" if not any((batch.delay or 0) > DELAY_ROUNDING for batch in case.jobs):
            return f"a batch whose `delay` is over {DELAY_ROUNDING:g}s, the rounding that a library may apply"
    return None


def _has_open_calls(case: Case) -> bool:
    has_work = case.work or any(batch.work for batch in case.jobs)
    return bool(has_work) or any(fault.do in ("freeze", "stall") for fault in case.faults)


def _validate_schedule(parsed: ParsedCase, periodic: PeriodicSpec) -> None:
    case = parsed.case
    if name := periodic.effect:
        if name not in case.declared_effects:
            raise parsed.build_error(unknown("effect", name, case.declared_effects), "periodic", "effect")
        if not case.declared_effects[name].is_served:
            raise parsed.build_error(f"periodic.effect must be {_SERVED_EFFECT}", "periodic", "effect")
    if periodic.every:
        tick_count = periodic.lasts / periodic.every
    else:
        start = (case.clock and case.clock.start) or time.time()
        due_times = iterate_due_times(periodic.cron or "", periodic.timezone, start)
        within = takewhile(lambda due_at: due_at <= start + periodic.lasts, due_times)
        tick_count = sum(1 for _ in islice(within, limits.TICKS + 1))
    if tick_count > limits.TICKS:
        message = f"the schedule is over the limit of {limits.TICKS:,} ticks; shorten periodic.for"
        raise parsed.build_error(message, "periodic", "for")
