"""A trial in detail, at a size that does not grow with its jobs."""

from collections import defaultdict

from queuequake.check.history_index import HistoryIndex, JobEvent, JobRecord
from queuequake.check.outcomes import Outcome, is_leftover
from queuequake.check.result import Evidence, FaultInterval, OutcomeMarker, Timeline, TimelineLane
from queuequake.check.trial_facts import TrialFacts
from queuequake.history import events as ev
from queuequake.history.actors import get_role_name
from queuequake.report.job_traces import (
    MAX_TRACES_PER_OUTCOME,
    JobTraceBuilder,
    group_events_by_job,
    sample_evenly,
)
from queuequake.report.properties import build_tick_markers

_MAX_MARKERS = 100  # of each outcome
_BUCKET_COUNT = 120
_MAX_INTERVALS = 200
_MAX_EXITS = 50  # in each lane
_MAX_LOGS = 24
_MIN_IDLE_SECONDS = 1.0  # that a timeline shows after the last activity
_MARKED_OUTCOMES: tuple[Outcome, ...] = (
    "lost",
    "missing",
    "stranded",
    "dead",
    "applied_twice",
    "phantom",
    "unverified",
    "absorbed",
)


def collect_evidence(facts: TrialFacts) -> Evidence:
    start_event, history, jobs_by_outcome = facts.start_event, facts.index, facts.jobs_by_outcome
    load_start = next((event.t for event in history.get_events(ev.LoadStarted)), 0.0)
    end = history.inspection.t if history.inspection else facts.duration
    # A wait of hours in which nothing happens would squeeze all the activity into the first pixel.
    healings = history.get_events(ev.FaultHealed)
    sources = (
        history.sink_events,
        history.get_events(ev.EnqueueAnswered),
        history.get_events(ev.FaultFired),
        healings,
    )
    schedule_ends = [schedule.ends_at for schedule in history.get_events(ev.ScheduleStarted)]
    last_activity = max([*(events[-1].t for events in sources if events), *schedule_ends], default=end)
    end = min(end, last_activity + max((last_activity - load_start) / 2, _MIN_IDLE_SECONDS))
    marked_jobs = {
        job: outcome
        for outcome in _MARKED_OUTCOMES
        for job in sample_evenly(jobs_by_outcome[outcome], _MAX_MARKERS)
    }
    traced_jobs = {
        job: outcome
        for outcome in _MARKED_OUTCOMES
        for job in sample_evenly(jobs_by_outcome[outcome], MAX_TRACES_PER_OUTCOME)
    }
    traced_jobs |= dict.fromkeys(
        sample_evenly(
            [job for job in jobs_by_outcome["once"] if job.store_state and is_leftover(job)],
            MAX_TRACES_PER_OUTCOME,
        ),
        "once",
    )
    traced_jobs |= dict.fromkeys(
        sample_evenly(list(filter(is_leftover, jobs_by_outcome["unaccepted"])), MAX_TRACES_PER_OUTCOME),
        "unaccepted",
    )
    traced_jobs |= dict.fromkeys(jobs_by_outcome["unaccepted"][:1], "unaccepted")
    traced_jobs |= dict.fromkeys(jobs_by_outcome["deduplicated"][:MAX_TRACES_PER_OUTCOME], "deduplicated")
    events = group_events_by_job({*marked_jobs, *traced_jobs}, history)
    duration = max(end - load_start, 0.001)
    intervals = [
        FaultInterval(
            firing.event.fault,
            firing.event.targets,
            round(firing.event.t - load_start, 4),
            round(min(end, firing.healed_at or end) - load_start, 4),
            firing.hit,
            firing.event.key,
            firing.event.detail[:200],
        )
        for firing in history.disruptive_firings[:_MAX_INTERVALS]
    ]
    markers = [
        _build_marker(job, outcome, events[job], load_start)
        for job, outcome in (marked_jobs | traced_jobs).items()
        if outcome in _MARKED_OUTCOMES
    ]
    # The logs of processes that exited by themselves come first.
    exited = {event.actor for event in history.get_events(ev.ActorExited) if event.by_itself}
    logs = sorted(
        (log for log in history.get_events(ev.LogCaptured) if log.tail),
        key=lambda log: log.name not in exited,
    )
    return Evidence(
        trial=start_event.trial,
        servers=list({event.store: event for event in reversed(history.get_events(ev.StoreReady))}.values())[
            ::-1
        ],
        timeline=Timeline(
            round(duration, 4),
            _build_lanes(history, load_start, duration),
            intervals,
            markers,
            build_tick_markers(facts, load_start),
        ),
        stories=JobTraceBuilder(facts, load_start).build_traces(traced_jobs, events),
        logs={log.name: log.tail for log in logs[:_MAX_LOGS]},
    )


def _build_lanes(history: HistoryIndex, load_start: float, duration: float) -> list[TimelineLane]:
    activity: defaultdict[str, list[int]] = defaultdict(lambda: [0] * _BUCKET_COUNT)
    last, per_second = _BUCKET_COUNT - 1, _BUCKET_COUNT / duration
    deliveries = [event for event in history.sink_events if type(event) is ev.JobDelivered]
    for events in (history.get_events(ev.EnqueueRequested), deliveries):
        for event in events:
            index = int((event.t - load_start) * per_second)
            activity[event.actor][index if 0 <= index < last else 0 if index < 0 else last] += 1
    exits: defaultdict[str, list[float]] = defaultdict(list)
    for exited in history.get_events(ev.ActorExited):
        if load_start <= exited.t <= load_start + duration:
            exits[exited.actor].append(round(exited.t - load_start, 4))
    roles = {event.actor: event.role for event in history.get_events(ev.ActorStarted)}
    actors = sorted({*activity, *roles}, key=lambda actor: _get_actor_sort_key(actor, roles.get(actor)))
    stores = [event.store for event in history.get_events(ev.StoreReady)]
    targets = [target for firing in history.disruptive_firings for target in firing.event.targets]
    names = dict.fromkeys([*actors, *stores, *targets])
    return [TimelineLane(name, activity.get(name, []), exits[name][:_MAX_EXITS]) for name in names]


def _get_actor_sort_key(actor: str, role: str | None) -> tuple[str, str, int, str]:
    return role or get_role_name(actor), actor.rpartition("-")[0], len(actor), actor


def _build_marker(
    job: JobRecord, outcome: Outcome, events: list[JobEvent], load_start: float
) -> OutcomeMarker:
    actor_events = [event for event in events if isinstance(event, ev.EnqueueRequested | ev.JobDelivered)]
    t, lane = (actor_events[-1].t, actor_events[-1].actor) if actor_events else (job.offered_at, "")
    return OutcomeMarker(round(t - load_start, 4), lane, job.key, outcome)
