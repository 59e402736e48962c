"""Schedules, uniqueness, order, exclusion and delays: their measured values, and examples of violations."""

from collections.abc import Iterator
from itertools import islice
lazy from datetime import datetime
lazy from zoneinfo import ZoneInfo

from queuequake.check.checkers.delays import find_early_jobs
from queuequake.check.checkers.exclusion import find_overlapping_jobs
from queuequake.check.checkers.order import list_out_of_order_jobs
from queuequake.check.registry import COUNT_NAMES, format_measurement
from queuequake.check.result import TickMarker
from queuequake.check.trial_facts import TrialFacts
from queuequake.check.trial_result import CaseTrials
from queuequake.history import events as ev
from queuequake.report.job_traces import sample_evenly
from queuequake.scenario.model import Case
from queuequake.scenario.units import format_long_duration

_MAX_MARKERS = 120  # of each kind
_MAX_EXAMPLES = 3


def measure_properties(case: Case, trials: CaseTrials) -> dict[str, float]:
    """Return what `case` asserts on: counts and `ticks_due` summed over the trials, other metrics' maxima."""
    names = ["ticks_due", "ticks_missed", "ticks_repeated", "tick_delay"] * bool(case.periodic)
    names += ["deduplicated"] * any(batch.unique for batch in case.jobs)
    names += filter(case.has_expectation, ("out_of_order", "overlaps", "max_in_flight_per_group", "early"))
    samples = [trial.metrics | trial.counts for trial in trials.complete_results.values()]
    return {
        name: sum(values) if name in (*COUNT_NAMES, "ticks_due") else max(values)
        for name in names
        if (values := [sample[name] for sample in samples if name in sample])
    }


def format_properties(properties: dict[str, float]) -> str:
    return ", ".join(f"{name} {format_measurement(name, value)}" for name, value in properties.items())


def list_violation_examples(facts: TrialFacts) -> Iterator[str]:
    """Yield a sentence for each broken property, with its first few violations."""
    ticks = facts.ticks
    examples = {
        "No tick for the due time": (_format_wall_time(facts, t) for t in (ticks.missed if ticks else ())),
        "Repeated tick": (
            f"{tick.key} from {tick.actor} at {_format_wall_time(facts, tick.t)}"
            for tick in (ticks.repeated if ticks else ())
        ),
        "Out of order": (f"{job.key} after {later.key}" for job, later in list_out_of_order_jobs(facts)),
        "Open twice at once": (
            f"{job.key} on {' and '.join(actors)}" for job, actors in find_overlapping_jobs(facts).items()
        ),
        "Early": (
            f"{job.key} by {format_long_duration(seconds)}" for job, seconds in find_early_jobs(facts).items()
        ),
    }
    for title, texts in examples.items():
        if listed := list(islice(texts, _MAX_EXAMPLES + 1)):
            suffix = ", and more" if len(listed) > _MAX_EXAMPLES else ""
            yield f"{title}: {', '.join(listed[:_MAX_EXAMPLES])}{suffix}."


def _format_wall_time(facts: TrialFacts, t: float) -> str:
    periodic = facts.case.periodic
    assert periodic
    timestamp = facts.index.get_events(ev.ScheduleStarted)[0].wall_origin + t
    moment = datetime.fromtimestamp(round(timestamp, 3), ZoneInfo(periodic.timezone))
    return moment.isoformat(timespec="seconds" if periodic.cron else "milliseconds")


def build_tick_markers(facts: TrialFacts, load_start: float) -> list[TickMarker]:
    if not (ticks := facts.ticks):
        return []
    groups = (
        [TickMarker(round(tick.t - load_start, 4), "served", tick.key) for _, tick in ticks.served],
        [TickMarker(round(tick.t - load_start, 4), "repeated", tick.key) for tick in ticks.repeated],
        [TickMarker(round(due_at - load_start, 4), "missed", None) for due_at in ticks.missed],
    )
    return [marker for markers in groups for marker in sample_evenly(markers, _MAX_MARKERS)]
