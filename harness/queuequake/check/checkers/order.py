"""The jobs of a group are first applied in the order in which they were enqueued."""

import math
from collections.abc import Iterator

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.history_index import JobRecord
lazy from queuequake.check.trial_facts import TrialFacts


def list_out_of_order_jobs(trial: TrialFacts) -> Iterator[tuple[JobRecord, JobRecord]]:
    """Yield each such job, with a later job that was applied before it. Concurrent enqueues have no order."""
    if not trial.case.has_expectation("out_of_order"):
        return
    overtaken: dict[JobRecord, JobRecord] = {}
    effects: list[str | None] = [*trial.case.served_effects] or [None]
    for effect in effects:
        overtaken = dict(_scan_effect(_list_ordered_jobs(trial), effect)) | overtaken
    yield from overtaken.items()


def _list_ordered_jobs(trial: TrialFacts) -> list[JobRecord]:
    has_groups = any(batch.group for batch in trial.case.jobs)
    return [job for job in trial.index.jobs.values() if not job.is_foreign and (job.group or not has_groups)]


def _scan_effect(jobs: list[JobRecord], effect: str | None) -> Iterator[tuple[JobRecord, JobRecord]]:
    times = {job: t for job in jobs if (t := job.get_effect(effect).first_applied_at) is not None}
    latest_by_group: dict[str | None, JobRecord] = {}
    for job in sorted(times, key=times.__getitem__):
        latest = latest_by_group.setdefault(job.group, job)
        latest_due_at = latest.offered_at + latest.delay
        if job.offered_at + job.delay >= latest_due_at:
            latest_by_group[job.group] = job
        elif job.accepted_at is not None and job.accepted_at + job.delay <= latest_due_at:
            yield job, latest


def _has_ordered_pair(jobs: list[JobRecord]) -> bool:
    first_ends: dict[str | None, float] = {}
    for job in jobs:
        if job.accepted_at is not None:
            first_ends[job.group] = min(first_ends.get(job.group, math.inf), job.accepted_at + job.delay)
    return any(first_ends.get(job.group, math.inf) <= job.offered_at + job.delay for job in jobs)


def count_out_of_order_jobs(trial: TrialFacts) -> Findings:
    is_untested = trial.case.has_expectation("out_of_order") and not _has_ordered_pair(
        _list_ordered_jobs(trial)
    )
    return Findings(
        counts={"out_of_order": sum(1 for _ in list_out_of_order_jobs(trial))},
        inconclusive_reasons=["no job was enqueued after another of its group had been accepted"]
        * is_untested,
    )


CHECKER = Checker(check=count_out_of_order_jobs, count_kinds={"out_of_order": "violation"}, order=52)
