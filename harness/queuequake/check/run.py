"""The verdict on a run, from its manifest and the results of its trials."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from queuequake.check.expectations import Verdict, decide_verdict
from queuequake.check.preconditions import RunTrials, find_unmet_precondition
from queuequake.check.registry import SUSPECT_COUNTS, VIOLATION_COUNTS
from queuequake.check.result import CaseResult, Guarantee, Status
from queuequake.check.trial_result import CaseTrials, TrialResult
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.scenario.model import Case


class CheckedCase(Struct):
    planned: ManifestCase
    trials: CaseTrials
    verdict: Verdict
    guarantee: Guarantee


class CheckedRun(Struct):
    status: Status
    reason: str | None
    cases: list[CheckedCase]
    omitted_cases: list[ManifestCase]  # sweep cases whose request no trial sent


def check_run(manifest: Manifest, get_trial_result: Callable[[ManifestCase, int], TrialResult]) -> CheckedRun:
    """`get_trial_result` takes a case and a trial number, from 1."""
    cases, omitted_cases = [], []
    siblings: defaultdict[str, dict[str, CaseTrials]] = defaultdict(dict)
    for planned in manifest.cases:
        results = [get_trial_result(planned, number) for number in range(1, planned.trials + 1)]
        trials = CaseTrials(_reject_foreign_histories(planned, results))
        if planned.swept and all(t.is_request_absent and not t.nonzero_counts for t in trials.results):
            omitted_cases.append(planned)
        else:
            cases.append((planned, trials))
            siblings[planned.scenario][planned.name] = trials
    checked_cases = [_check_case(planned, trials, siblings[planned.scenario]) for planned, trials in cases]
    reason = find_unmet_precondition(RunTrials(manifest, cases))
    status = aggregate_status((case.verdict for case in checked_cases), reason)
    return CheckedRun(status, reason, checked_cases, omitted_cases)


def aggregate_status(cases: Iterable[CaseResult | Verdict], reason: str | None) -> Status:
    statuses = {case.status for case in cases}
    return (
        "fail" if "fail" in statuses else "inconclusive" if reason or "inconclusive" in statuses else "pass"
    )


def _check_case(planned: ManifestCase, trials: CaseTrials, siblings: dict[str, CaseTrials]) -> CheckedCase:
    if planned.varied:
        reason = find_unmet_precondition(trials)
        verdict = Verdict("inconclusive" if reason else "pass", reason)
    else:
        verdict = decide_verdict(trials.start_event.case if trials.start_event else Case(), trials, siblings)
    guarantee: Guarantee = "held"
    if any(trials.total_counts[name] for name in VIOLATION_COUNTS):
        guarantee = "broken"
    elif verdict.reason or any(trials.total_counts[name] for name in SUSPECT_COUNTS):
        guarantee = "unknown"
    return CheckedCase(planned, trials, verdict, guarantee)


def _reject_foreign_histories(planned: ManifestCase, results: list[TrialResult]) -> list[TrialResult]:
    for index, result in enumerate(results):
        start = result.start_event
        expected = (planned.scenario, *planned.get_origin(index + 1))
        if start and (start.scenario, start.name, start.trial) != expected:
            owner = f"trial {start.trial} of {start.scenario} / {start.name}"
            results[index] = TrialResult(inconclusive_reason=f"the history belongs to {owner}")
    first = next((result.start_event for result in results if result.start_event), None)
    for index, result in enumerate(results):
        if first and result.start_event and len(result.start_event.case.faults) != len(first.case.faults):
            results[index] = TrialResult(inconclusive_reason="the history belongs to another case")
    return results
