"""Shrinking a schedule that fails to the fewest faults and jobs.

Hypothesis's own shrinker tries one candidate at a time, and gives up on a flaky failure.
A trial takes a second and may depend on a race, so this one tries several at once, and each several times.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

import msgspec

from queuequake.explore.hunt.schedule import Schedule, ScheduledFault

# Runs the schedules in parallel, and returns those that failed, as often as they did.
type FindFailures = Callable[[Sequence[Schedule]], list[Schedule]]

_RECHECK_COUNT = 2  # further runs of a candidate that has failed


def shrink_schedule(
    schedule: Schedule, find_failures: FindFailures, *, batch_size: int, is_flaky: bool
) -> Iterator[Schedule]:
    """Yield successively smaller schedules that fail: every time, unless `is_flaky`."""
    attempt_count, required_failure_count = (3, 2) if is_flaky else (1, 1 + _RECHECK_COUNT)
    tried = {schedule}

    def find_smaller(current: Schedule) -> Schedule | None:
        untried = [
            each
            for each in dict.fromkeys(_list_simplifications(current))
            if each.shrink_key < current.shrink_key and each not in tried
        ]
        for batch in batched(
            sorted(untried, key=lambda each: each.shrink_key),
            max(batch_size // attempt_count, 1),
            strict=False,
        ):
            failed = Counter(find_failures(batch * attempt_count))
            tried.update(each for each in batch if not failed[each])
            for candidate in filter(failed.get, batch):
                tried.add(candidate)
                if (
                    failed[candidate] + len(find_failures([candidate] * _RECHECK_COUNT))
                    >= required_failure_count
                ):
                    return candidate
        return None

    while found := find_smaller(schedule):
        yield (schedule := found)


def _list_simplifications(schedule: Schedule) -> Iterator[Schedule]:
    for reduced in (schedule, *_list_fault_removals(schedule)):
        yield reduced
        # Unlikely to fail, but it saves many rounds if it does.
        yield replace(
            _limit_job_count(reduced, 1), worker_count=1, work=0.0, rate=None, has_failing_job=False
        )
    for jobs in (1, 2, schedule.job_count // 2, schedule.job_count - 1):
        yield _limit_job_count(schedule, max(jobs, 1))
    yield replace(schedule, worker_count=1)
    yield replace(schedule, worker_count=max(schedule.worker_count - 1, 1))
    yield replace(schedule, work=0.0)
    yield replace(schedule, rate=None)
    yield replace(schedule, has_failing_job=False)
    for index, fault in enumerate(schedule.scheduled_faults):
        for simplified in (
            _limit_ordinal(fault, 1),
            _limit_ordinal(fault, fault.trigger_ordinal - 1),
            replace(fault, follows_previous=False),
        ):
            yield _replace_fault(schedule, index, simplified)


def _list_fault_removals(schedule: Schedule) -> Iterator[Schedule]:
    for index, fault in enumerate(schedule.scheduled_faults):
        yield replace(schedule, scheduled_faults=(replace(fault, follows_previous=False),))
        yield _replace_fault(schedule, index)
        if fault.times > 1:
            yield _replace_fault(schedule, index, replace(fault, times=fault.times - 1))


def _replace_fault(schedule: Schedule, index: int, *faults: ScheduledFault) -> Schedule:
    return replace(
        schedule,
        scheduled_faults=(
            *schedule.scheduled_faults[:index],
            *faults,
            *schedule.scheduled_faults[index + 1 :],
        ),
    )


def _limit_job_count(schedule: Schedule, jobs: int) -> Schedule:
    return replace(
        schedule,
        job_count=jobs,
        scheduled_faults=tuple(_limit_ordinal(fault, jobs) for fault in schedule.scheduled_faults),
    )


def _limit_ordinal(fault: ScheduledFault, max_ordinal: int) -> ScheduledFault:
    ordinal = max(min(fault.trigger_ordinal, max_ordinal), 1)
    if fault.wire:
        return replace(fault, wire=msgspec.structs.replace(fault.wire, nth=ordinal))
    return replace(fault, job=ordinal)
