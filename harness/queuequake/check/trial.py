"""Running the preconditions and the checkers on one trial's history."""

from collections.abc import Sequence
from pathlib import Path

from queuequake.check.checkers.firings import list_unfired_faults
from queuequake.check.history_index import HistoryIndex
from queuequake.check.preconditions import find_unmet_precondition
from queuequake.check.registry import CHECKERS, COUNT_NAMES
from queuequake.check.sweep_steps import find_unexpected_shape, is_request_absent
from queuequake.check.trial_facts import TrialFacts
from queuequake.check.trial_result import TrialResult
from queuequake.history import events as ev
from queuequake.history.failure import TrialFailure, read_failure
from queuequake.history.jobs import InconsistentHistoryError
from queuequake.history.reader import read_history
from queuequake.scenario.expect import parse_expectation

# The facts are None if the history is incomplete. They grow with the jobs, so callers do not keep them.
type CheckedTrial = tuple[TrialResult, TrialFacts | None]


def check_trial(history_path: Path) -> TrialResult:
    return analyze_trial(history_path)[0]


def analyze_trial(history_path: Path, failure: TrialFailure | None = None) -> CheckedTrial:
    """`failure` defaults to the one that is stored beside the history."""
    events, read_error = read_history(history_path)
    if failure := failure or read_failure(history_path):
        start_events = [failure.start_event] if failure.start_event else events[:1]
        events[:1] = [*start_events, ev.ErrorRecorded(0.0, failure.reason)]
    return _reject_history(events, read_error) if read_error else analyze_events(events)


def analyze_events(events: Sequence[ev.AnyEvent]) -> CheckedTrial:
    if not events or not isinstance(events[-1], ev.TrialEnded):
        return _reject_history(events, "the history is truncated: the trial did not finish")
    try:
        if not (start_event := _get_start_event(events)):
            raise InconsistentHistoryError("it does not begin with a valid case")
        index = HistoryIndex(start_event, events)
        if len(index.get_events(ev.TrialStarted)) > 1:
            raise InconsistentHistoryError("it begins twice")
    except InconsistentHistoryError as error:
        return _reject_history(events, f"the history is corrupt: {error}")
    facts = TrialFacts(start_event, index, events[-1].t)
    return _run_checkers(facts), facts


def _run_checkers(trial: TrialFacts) -> TrialResult:
    counts = dict.fromkeys(COUNT_NAMES, 0)
    metrics: dict[str, float | None] = {}
    hidden_counts: dict[str, int] = {}
    reason = find_unmet_precondition(trial)
    for checker in CHECKERS:
        findings = checker.check(trial)
        counts.update(findings.counts)
        hidden_counts.update(findings.hidden_counts)
        metrics.update(findings.metrics)
        if reason is None:
            reason = next(iter(findings.inconclusive_reasons), None)
    errors = trial.index.get_events(ev.ErrorRecorded)
    return TrialResult(
        start_event=trial.start_event,
        is_complete=True,
        inconclusive_reason=reason and reason + _format_likely_cause(trial.index),
        has_unfired_fault=reason in list_unfired_faults(trial),
        log_tail=errors[0].log if errors else "",
        bad_input=_find_bad_input(errors),
        job_count=trial.job_count,
        counts=counts,
        hidden_counts=hidden_counts,
        fired_counts=trial.fired_counts,
        hit_counts=trial.hit_counts,
        metrics={name: round(value, 6) for name, value in metrics.items() if value is not None},
        duration=trial.duration,
        unexpected_shape=find_unexpected_shape(trial),
        is_request_absent=is_request_absent(trial),
    )


def _get_start_event(events: Sequence[ev.AnyEvent]) -> ev.TrialStarted | None:
    if not (events and isinstance(start_event := events[0], ev.TrialStarted)):
        return None
    try:
        for text in (*start_event.case.expect.values(), *start_event.case.expect_some.values()):
            parse_expectation(text)
    except ValueError:
        return None
    return start_event


def _reject_history(events: Sequence[ev.AnyEvent], reason: str) -> CheckedTrial:
    """A recorded error takes precedence over `reason`, since it is the likelier cause."""
    errors = [*(e for e in events if isinstance(e, ev.ErrorRecorded)), ev.ErrorRecorded(0, reason)]
    result = TrialResult(
        start_event=_get_start_event(events),
        inconclusive_reason=errors[0].reason,
        log_tail=errors[0].log,
        bad_input=_find_bad_input(errors),
    )
    return result, None


def _find_bad_input(errors: Sequence[ev.ErrorRecorded]) -> str | None:
    return next((f"{error.reason}\n{error.log}".rstrip() for error in errors if error.bad_input), None)


def _format_likely_cause(index: HistoryIndex) -> str:
    blocked = index.get_events(ev.ConnectionBlocked)
    if not blocked or index.get_events(ev.LoadStarted):
        return ""
    return f". The likely cause: {blocked[0].actor} was refused a connection to {blocked[0].address}"
