"""What must be true before a run of any command may pass. Each function yields why it is not."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from queuequake.check.formatting import format_trigger
from queuequake.check.trial_facts import TrialFacts
from queuequake.check.trial_result import CaseTrials
from queuequake.history import events as ev
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.scenario.units import format_long_duration

_MIN_HUNT_HITS = 10
_BUDGET_MARGIN = 1.25


class RunTrials(Struct):
    manifest: Manifest
    cases: Sequence[tuple[ManifestCase, CaseTrials]]


def _require_no_error(trial: TrialFacts) -> Iterator[str]:
    return (event.reason for event in trial.index.get_events(ev.ErrorRecorded))


def _require_accepted_job(trial: TrialFacts) -> Iterator[str]:
    has_load = any(batch.count for batch in trial.case.jobs) or not trial.case.periodic
    if has_load and not any(job.enqueue_status == "accepted" for job in trial.index.jobs.values()):
        yield "no job was accepted"


def _require_inspection(trial: TrialFacts) -> Iterator[str]:
    if not trial.index.is_inspected:
        yield "the store could not be inspected"


def _require_full_wait(trial: TrialFacts) -> Iterator[str]:
    if not ((inspection := trial.index.inspection) and inspection.cut_short):
        return
    # More time would not undo these.
    is_settled = any(trial.jobs_by_outcome[name] for name in ("lost", "dead", "applied_twice", "phantom"))
    if (
        not is_settled
        or trial.jobs_by_outcome["unverified"]
        or any(job.store_state not in (None, "dead") for job in trial.index.jobs.values())
    ):
        yield (
            f"the wait for recovery was cut short after {format_long_duration(inspection.waited)}, since the "
            f"virtual clock cannot run: {inspection.cut_short}. Set `recover_within` to the longest that "
            "recovery may take"
        )


def _require_conclusive_trials(trials: CaseTrials) -> Iterator[str]:
    for number, trial in enumerate(trials.results, 1):
        if trial.inconclusive_reason:
            yield trials.format_label(number) + trial.inconclusive_reason


def _require_fault_hits(trials: CaseTrials) -> Iterator[str]:
    for index, fault in enumerate(trials.start_event.case.faults if trials.start_event else ()):
        has_hit = any(trial.hit_counts[index] for trial in trials.complete_results.values())
        if not (has_hit or fault.idle or fault.is_marker):
            is_targeted = fault.at or fault.wire
            remedy = "give it something to act on (see docs/faults.md)" if is_targeted else "aim it with `at`"
            yield (
                f"the fault {fault.do} {fault.target} ({format_trigger(fault)}) hit nothing; "
                f"{remedy}, or say `idle: true` if that is meant"
            )


def _require_expected_requests(run: RunTrials) -> Iterator[str]:
    for planned, trials in reversed(run.cases):
        for trial in trials.results:
            if planned.swept and (shape := trial.unexpected_shape):
                yield f"{planned.name} was meant for {planned.swept.request}, and hit {shape}"


def _require_lifecycle_steps(run: RunTrials) -> Iterator[str]:
    for lifecycle in reversed(run.manifest.empty_lifecycles):
        yield f"no steps were found in {lifecycle}: no request was common to its jobs"


def _require_no_stored_reason(run: RunTrials) -> Iterator[str]:
    if run.manifest.reason:
        yield run.manifest.reason


def _require_hunt_hits(run: RunTrials) -> Iterator[str]:
    if run.cases or not (hunt := run.manifest.hunt):
        return
    if hunt.hit is None:
        if not hunt.counted_schedules:
            yield "no schedule was run to a conclusion"
    elif hunt.hit < _MIN_HUNT_HITS:
        # With no hit there is no rate, and the estimate is a lower bound.
        minutes = math.ceil(_BUDGET_MARGIN * hunt.budget * _MIN_HUNT_HITS / max(hunt.hit, 1) / 60)
        yield (
            f"a fault hit in only {hunt.hit} of {hunt.schedules} schedules, and a pass needs "
            f"{_MIN_HUNT_HITS}; raise --budget to {'about' if hunt.hit else 'at least'} {minutes}m"
        )


def _require_case(run: RunTrials) -> Iterator[str]:
    # There can be more shards than cases.
    if not (run.cases or run.manifest.hunt or run.manifest.shard):
        yield "no case was run"


# Each with the type of what it examines. A checker's reasons follow those of a trial's preconditions.
PRECONDITIONS: list[tuple[type, Callable[[Any], Iterator[str]]]] = [
    (TrialFacts, _require_no_error),
    (TrialFacts, _require_accepted_job),
    (TrialFacts, _require_inspection),
    (TrialFacts, _require_full_wait),
    (CaseTrials, _require_conclusive_trials),
    (CaseTrials, _require_fault_hits),
    (RunTrials, _require_expected_requests),
    (RunTrials, _require_lifecycle_steps),
    (RunTrials, _require_no_stored_reason),
    (RunTrials, _require_hunt_hits),
    (RunTrials, _require_case),
]


def find_unmet_precondition(subject: TrialFacts | CaseTrials | RunTrials) -> str | None:
    """Return why `subject` is inconclusive, whatever its expectations are."""
    applicable = (require for scope, require in PRECONDITIONS if isinstance(subject, scope))
    return next((reason for require in applicable for reason in require(subject)), None)
