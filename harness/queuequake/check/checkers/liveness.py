"""The workers still run a new job after the faults."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.trial_facts import TrialFacts
lazy from queuequake.history import events as ev


def check_liveness(trial: TrialFacts) -> Findings:
    index = trial.index
    event_types = (ev.LivenessCheckPassed, ev.LivenessCheckFailed, ev.LivenessCheckSkipped)
    reasons = []
    if index.has_evidence and not any(index.get_events(event_type) for event_type in event_types):
        reasons.append("the history does not show whether the workers still ran jobs after the faults")
    is_stalled = bool(index.get_events(ev.LivenessCheckFailed))
    return Findings(counts={"stalled": int(is_stalled)}, inconclusive_reasons=reasons)


CHECKER = Checker(check=check_liveness, count_kinds={"stalled": "violation"}, order=50)
