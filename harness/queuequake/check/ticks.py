"""The assignment of a schedule's ticks to its due times. docs/properties.md gives the rules."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from queuequake.history import events as ev

# A tick may be early by this fraction of the period, and for a cron schedule by at most `_MAX_EARLINESS`.
_EARLINESS_FRACTION, _MAX_EARLINESS = 0.25, 1.0
# The fraction of the period by which the phase of an `every` schedule may move at each tick.
_MAX_DRIFT = 0.05
# The first tick may itself be late, so the phase is tried from this many.
_PHASE_CANDIDATE_COUNT = 3
# For this long after the load starts, a scheduler may catch up on a due time before the trial.
_CATCH_UP_SECONDS = 60.0
# Digits that are further than this from the time of their tick are no time.
_MAX_KEY_TIME_DISTANCE = 2 * 86400.0
_TIMESTAMP_SUFFIX = re.compile(r"(?<![0-9])([0-9]{10})([0-9]{3})?\Z")


class TickAssignment(Struct):
    served: list[tuple[float, ev.TickReceived]] = []  # each due time, with its first tick
    missed: list[float] = []  # due times
    repeated: list[ev.TickReceived] = []


def assign_ticks(
    schedule: ev.ScheduleStarted, ticks: Sequence[ev.TickReceived], every: float | None
) -> TickAssignment:
    """`every` is the period of a schedule that has no fixed due times."""
    key_times: dict[str, float] = {}
    for tick in ticks:
        if tick.key not in key_times:
            key_times[tick.key] = _get_key_time(tick, schedule)
    if not every:
        period = min((later - earlier for earlier, later in pairwise(schedule.due_times)), default=86400)
        earliness = min(period * _EARLINESS_FRACTION, _MAX_EARLINESS)
        return _match_due_times(schedule, ticks, key_times, schedule.due_times, earliness)
    times, earliness = sorted(key_times.values()), every * _EARLINESS_FRACTION
    candidates = (
        _match_due_times(
            schedule, ticks, key_times, _infer_due_times(schedule, times, every, phase), earliness
        )
        for phase in times[:_PHASE_CANDIDATE_COUNT] or [schedule.t + every]
    )
    return min(candidates, key=lambda each: len(each.missed) + len(each.repeated))


def _get_key_time(tick: ev.TickReceived, schedule: ev.ScheduleStarted) -> float:
    """Return the trial time that the key ends in as a Unix time, or else the time of `tick`."""
    if match := _TIMESTAMP_SUFFIX.search(tick.key):
        key_time = float(f"{match[1]}.{match[2] or 0}") - schedule.wall_origin
        if abs(key_time - tick.t) <= _MAX_KEY_TIME_DISTANCE:
            return key_time
    return tick.t


def _infer_due_times(
    schedule: ev.ScheduleStarted, tick_times: list[float], every: float, phase: float
) -> list[float]:
    """Return due times in the phase of the tick at `phase`, from the first tick to one after the end."""
    earliness, max_drift = every * _EARLINESS_FRACTION, every * _MAX_DRIFT
    # A scheduler that starts with the load has a whole period for its first tick.
    first_time = min([*tick_times[:1], schedule.t + 2 * every - earliness - 1e-6])
    due_times = [phase + (first_time + earliness - phase) // every * every]
    while (due_at := due_times[-1]) < schedule.ends_at:
        index = bisect_left(tick_times, due_at - earliness)
        is_served = index < len(tick_times) and tick_times[index] < due_at + every - earliness
        drift = max(-max_drift, min(tick_times[index] - due_at, max_drift)) if is_served else 0
        due_times.append(due_at + every + drift)
    return due_times


def _match_due_times(
    schedule: ev.ScheduleStarted,
    ticks: Sequence[ev.TickReceived],
    key_times: dict[str, float],
    due_times: list[float],
    earliness: float,
) -> TickAssignment:
    checked = range(bisect_left(due_times, schedule.t), bisect_left(due_times, schedule.ends_at))
    assignment = TickAssignment()
    first_ticks: dict[int, ev.TickReceived] = {}  # by index into `due_times`; -1 is before the first
    stale_keys: set[str] = set()  # for due times before the trial
    for tick in ticks:
        if key_times[tick.key] < 0 and tick.key not in stale_keys:
            stale_keys.add(tick.key)
            continue
        if key_times[tick.key] > tick.t + earliness:
            # It ran before the time that it stands for, and so serves no due time.
            assignment.repeated += [tick] * (schedule.t <= tick.t < schedule.ends_at)
            continue
        index = bisect_right(due_times, key_times[tick.key] + earliness) - 1
        is_unscheduled = tick.key in stale_keys or (index < 0 and tick.t > schedule.t + _CATCH_UP_SECONDS)
        if index not in first_ticks and not is_unscheduled:
            first_ticks[index] = tick
        elif index in checked or (index < checked.start and schedule.t <= tick.t < schedule.ends_at):
            assignment.repeated.append(tick)
    for index in checked:
        if index in first_ticks:
            assignment.served.append((due_times[index], first_ticks[index]))
        else:
            assignment.missed.append(due_times[index])
    return assignment
