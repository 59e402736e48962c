"""Whether a trial's last fault landed on the request that its wire trigger names. Sweeps depend on it."""

from queuequake.check.trial_facts import TrialFacts
from queuequake.history import events as ev

_MAX_SHAPE_LENGTH = 200


def find_unexpected_shape(trial: TrialFacts) -> str | None:
    """Return the shape that the fault hit, if a request of another shape contained the trigger's `match`."""
    faults = trial.case.faults
    if not (faults and (wire := faults[-1].wire)):
        return None
    events = (firing.event for firing in trial.index.disruptive_firings)
    shapes = (event.detail[:_MAX_SHAPE_LENGTH] for event in events if event.fault == len(faults) - 1)
    return next((shape for shape in shapes if shape.lower() != wire.match.lower()), None)


def is_request_absent(trial: TrialFacts) -> bool:
    """Whether the job finished without that request, as when only the baseline's jobs sent a heartbeat.

    False if the request was sent and the trigger missed it. Meaningful only if exchanges were recorded.
    """
    faults, index = trial.case.faults, trial.index
    if not (faults and (wire := faults[-1].wire)) or trial.fired_counts[-1]:
        return False
    is_job_finished = trial.jobs_by_outcome["once"] or trial.jobs_by_outcome["absorbed"]
    if not (is_job_finished and all(trial.fired_counts[:-1])) or index.get_events(ev.ErrorRecorded):
        return False
    phase_start = max(
        (e.t for e in index.get_events(ev.FaultFired) if faults[e.fault].at or faults[e.fault].time),
        default=0,
    )
    exchanges = index.get_events(ev.ExchangeCompleted)
    return sum(event.shape == wire.match and event.t > phase_start for event in exchanges) < wire.nth
