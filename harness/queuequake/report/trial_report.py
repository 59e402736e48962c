"""One trial's result with its evidence and notes, at a size that does not grow with its jobs."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from queuequake.check.checkers.app_checks import collect_check_results
from queuequake.check.result import Evidence
from queuequake.check.trial import analyze_trial
from queuequake.check.trial_facts import TrialFacts
from queuequake.check.trial_result import TrialResult
from queuequake.history import events as ev
from queuequake.history.actors import get_process_name
from queuequake.history.failure import TrialFailure
from queuequake.report.effects import count_effect_failures, count_effect_outcomes
from queuequake.report.evidence import collect_evidence
from queuequake.report.properties import list_violation_examples


class TrialReport(Struct, frozen=True):
    result: TrialResult
    evidence: Evidence | None = None
    note_counts: dict[str, int] = {}
    stranded_in_flight_count: int = 0  # stored as running or delayed
    ended_by: ev.TerminationReason | None = None
    stall_reason: str | None = None
    blocked: list[ev.ConnectionBlocked] = []
    redirected: list[ev.ConnectionRedirected] = []
    replaced_variables: list[str] = []
    clock: ev.ClockSelected | None = None
    skipped_seconds: float = 0.0
    follow_ups: list[str] = []
    effect_counts: dict[str, dict[str, int]] = {}
    effect_failures: dict[str, int] = {}
    violations: dict[str, str] = {}
    unmatched_requests: list[str] = []
    violation_examples: list[str] = []


def load_trial_report(history_path: Path, failure: TrialFailure | None = None) -> TrialReport:
    return build_trial_report(*analyze_trial(history_path, failure))


def build_trial_report(result: TrialResult, facts: TrialFacts | None) -> TrialReport:
    if not facts:
        return TrialReport(result)
    index = facts.index
    return TrialReport(
        result,
        evidence=collect_evidence(facts),
        note_counts={text: count for text, count in _count_notes(facts).items() if count},
        stranded_in_flight_count=sum(job.store_state != "ready" for job in facts.jobs_by_outcome["stranded"]),
        ended_by=index.inspection.reason if index.inspection else None,
        stall_reason=next((event.reason for event in index.get_events(ev.LivenessCheckFailed)), None),
        clock=next(reversed(index.get_events(ev.ClockSelected)), None),
        skipped_seconds=index.get_events(ev.TrialEnded)[-1].skipped,
        follow_ups=index.inspection.follow_ups if index.inspection else [],
        effect_counts=count_effect_outcomes(facts),
        effect_failures=count_effect_failures(facts),
        violations={name: text for name, text in collect_check_results(facts).items() if text is not None},
        unmatched_requests=[event.request for event in index.get_events(ev.RequestUnmatched)],
        violation_examples=list(list_violation_examples(facts)),
        blocked=index.get_events(ev.ConnectionBlocked),
        redirected=index.get_events(ev.ConnectionRedirected),
        replaced_variables=[
            name for event in index.get_events(ev.VariablesReplaced) for name in event.variables
        ],
    )


def _count_notes(facts: TrialFacts) -> dict[str, int]:
    index = facts.index
    counts = {
        "Jobs never offered to a producer, and so unaccepted": facts.unoffered_count,
        "Jobs applied and also dead-lettered": sum(
            job.store_state == "dead" and job.applied_count > 0 and not job.is_partial
            for job in index.jobs.values()
        ),
        "Entries that inspect listed and that are no job of the trial": len(index.unknown_jobs),
        "Lost or missing jobs whose key is still in a store, maybe only in the app's own data": sum(
            bool(event.places) for event in index.get_events(ev.KeyLocated)
        ),
    }
    for skipped in index.get_events(ev.LivenessCheckSkipped):
        counts[f"Trials without a second canary, because {skipped.reason} that lasts forever"] = 1
    for failed in index.get_events(ev.StoreRestartFailed):
        counts[f"Trials in which {failed.store} would not start again, and so counts as empty"] = 1
    return counts | Counter(
        f"Times that a {get_process_name(event.actor)} process exited by itself and was restarted"
        for event in index.get_events(ev.ActorExited)
        if event.by_itself
    )
