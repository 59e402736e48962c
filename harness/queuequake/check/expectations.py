"""Comparing a case's trials with its expectations."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from queuequake.check.formatting import format_count
from queuequake.check.preconditions import find_unmet_precondition
from queuequake.check.registry import COUNT_NAMES, EXPECTED_ZERO_COUNTS, format_measurement
from queuequake.check.result import Status
from queuequake.check.trial_result import CaseTrials
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.model import Case


class Verdict(Struct):
    status: Status
    reason: str | None = None
    unmet_messages: list[str] = []
    unmet_names: list[str] = []
    failed_trial: int | None = None


class _UnmetExpectation(Struct):
    """One expectation that one trial did not meet."""

    name: str
    trial: int
    text: str
    is_unmeasured: bool = False
    is_excess: bool = False  # a count is too high, which no further evidence could change


def decide_verdict(case: Case, trials: CaseTrials, siblings: Mapping[str, CaseTrials]) -> Verdict:
    verdict = _check_expectations(case, trials, siblings)
    if verdict.status != "pass" or case.remedies is None:
        return verdict
    if reason := _find_sibling_error(case.remedies, siblings):
        return Verdict("inconclusive", reason)
    if _check_expectations(case, siblings[case.remedies], siblings).status == "pass":
        message = f"it claims to remedy {case.remedies}, but that case meets the same expectations without it"
        return Verdict("fail", unmet_messages=[message])
    return verdict


def _check_expectations(case: Case, trials: CaseTrials, siblings: Mapping[str, CaseTrials]) -> Verdict:
    reasons = [
        find_unmet_precondition(trials),
        *(_find_sibling_error(name, siblings) for name in sorted(case.siblings)),
    ]
    sibling_medians = {
        name: siblings[name].medians for name in case.siblings if not _find_sibling_error(name, siblings)
    }
    expectations = {name: "0" for name in EXPECTED_ZERO_COUNTS if name not in case.expect_some} | case.expect
    misses = [
        miss
        for number in trials.complete_results
        for miss in _list_unmet(expectations, trials, number, sibling_medians)
    ]
    reasons += [miss.text for miss in misses if miss.is_unmeasured]
    misses_by_trial = [
        list(_list_unmet(case.expect_some, trials, number, sibling_medians))
        for number in trials.complete_results
    ]
    if all(misses_by_trial):
        reasons += [
            miss.text for trial_misses in misses_by_trial for miss in trial_misses if miss.is_unmeasured
        ]
    reason = next(filter(None, reasons), None)

    if reason:
        misses = [miss for miss in misses if miss.is_excess]
    unmet, missed = _summarize_unmet(misses), [miss.name for miss in misses]
    if not reason and all(misses_by_trial):
        expected = " and ".join(f"{name} {text}" for name, text in case.expect_some.items())
        nearest = min(misses_by_trial, key=len)[0]
        unmet.append(f"no trial had {expected}, which at least one should ({nearest.text})")
        missed.append(nearest.name)
    status: Status = "fail" if unmet else "inconclusive" if reason else "pass"
    return Verdict(status, reason, unmet, list(dict.fromkeys(missed)), misses[0].trial if misses else None)


def _find_sibling_error(name: str, siblings: Mapping[str, CaseTrials]) -> str | None:
    if name not in siblings:
        return f"the case {name}, which this one is compared with, was not run"
    if reason := find_unmet_precondition(siblings[name]):
        return f"the case {name}, which this one is compared with, is inconclusive: {reason}"
    return None


def _list_unmet(
    expectations: Mapping[str, str],
    trials: CaseTrials,
    number: int,
    sibling_medians: Mapping[str, Mapping[str, float]],
) -> Iterator[_UnmetExpectation]:
    values, label = trials.complete_results[number].measurements, trials.format_label(number)
    for name, text in expectations.items():
        for bound in parse_expectation(text):
            value = values.get(name)
            unit = sibling_medians.get(bound.sibling, {}).get(name) if bound.sibling else 1
            if value is None or unit is None:
                location = "" if value is None else f" in the case {bound.sibling}"
                yield _UnmetExpectation(
                    name, number, f"{label}{name} could not be measured{location}", is_unmeasured=True
                )
            elif not bound.is_satisfied_by(value, unit):
                sibling_suffix = (
                    f", and {bound.sibling} had {format_measurement(name, unit)}" if bound.sibling else ""
                )
                message = (
                    f"{label}{name} was {format_measurement(name, value)}, expected {text}{sibling_suffix}"
                )
                yield _UnmetExpectation(
                    name, number, message, is_excess=name in COUNT_NAMES and bound.is_exceeded_by(value, unit)
                )


def _summarize_unmet(misses: list[_UnmetExpectation]) -> list[str]:
    """One line for each count or metric, however many trials missed it."""
    by_name: dict[str, list[_UnmetExpectation]] = {}
    for miss in misses:
        by_name.setdefault(miss.name, []).append(miss)
    return [
        first.text + (f" (and in {format_count(len(others), 'more trial')})" if others else "")
        for first, *others in by_name.values()
    ]
