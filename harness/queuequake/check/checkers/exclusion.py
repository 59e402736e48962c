"""No job, and no two jobs of a group, are open at the sink twice at once."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.history_index import JobRecord
lazy from queuequake.check.trial_facts import TrialFacts
lazy from queuequake.history import events as ev


def _list_call_changes(trial: TrialFacts) -> Iterator[tuple[JobRecord, str | None, str, int]]:
    """Yield the job, the effect, the actor, and 1 or -1, whenever a delivery begins or ends."""
    index, open_counts = trial.index, Counter[tuple[JobRecord, str | None, str]]()
    aborts = index.get_events(ev.DeliveryAborted)
    events: Iterator[ev.AnyEvent] = heapq.merge(aborts, index.sink_events, key=attrgetter("t"))
    end_types = ev.EffectApplied | ev.EffectSkipped | ev.EffectRefused | ev.DeliveryAborted
    for event in events:
        if isinstance(event, ev.JobDelivered | end_types) and (job := index.find_job(event.key, event.t)):
            call, change = (job, event.effect, event.actor), 1 if type(event) is ev.JobDelivered else -1
            # A provider applies an effect even after its call was aborted.
            if open_counts[call] + change >= 0:
                open_counts[call] += change
                yield *call, change


def find_overlapping_jobs(trial: TrialFacts) -> dict[JobRecord, list[str]]:
    """Return each job that was open twice at once, with the actors of its first overlap."""
    overlaps: dict[JobRecord, list[str]] = {}
    open_actors = defaultdict[tuple[JobRecord, str | None], list[str]](list)
    is_checked = trial.case.has_expectation("overlaps") and trial.index.redeliveries
    for job, effect, actor, change in _list_call_changes(trial) if is_checked else ():
        actors = open_actors[job, effect]
        (actors.append if change > 0 else actors.remove)(actor)
        if len(actors) > 1:
            overlaps.setdefault(job, list(actors))
    return overlaps


def _compute_max_in_flight_per_group(trial: TrialFacts) -> int | None:
    maximum, open_jobs_by_group = 0, defaultdict[str, dict[JobRecord, int]](dict)
    has_groups = any(batch.group for batch in trial.case.jobs)
    for job, _, _, change in _list_call_changes(trial) if has_groups else ():
        if job.group:
            open_jobs = open_jobs_by_group[job.group]
            if call_count := open_jobs.pop(job, 0) + change:
                open_jobs[job] = call_count
            maximum = max(maximum, len(open_jobs))
    return maximum or None


def check_exclusion(trial: TrialFacts) -> Findings:
    return Findings(
        counts={"overlaps": len(find_overlapping_jobs(trial))},
        metrics={"max_in_flight_per_group": _compute_max_in_flight_per_group(trial)},
    )


CHECKER = Checker(
    check=check_exclusion,
    count_kinds={"overlaps": "violation"},
    metric_units={"max_in_flight_per_group": ""},
    order=53,
)
