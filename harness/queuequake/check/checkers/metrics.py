"""The metrics of a trial. Each function returns None if there is nothing to measure."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate, pairwise
lazy from statistics import median

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.history_index import JobRecord
lazy from queuequake.check.trial_facts import TrialFacts
lazy from queuequake.history import events as ev

_UNITS: dict[str, str] = {}
_RETRY_WINDOW = 0.1


class _MetricInputs:
    def __init__(self, facts: TrialFacts) -> None:
        self.index = facts.index
        self.jobs_by_outcome = facts.jobs_by_outcome
        self.jobs = [job for job in self.index.jobs.values() if not job.is_foreign]  # in the order offered

    @cached_property
    def enqueue_latencies(self) -> list[float]:
        return sorted(job.accepted_at - job.offered_at for job in self.jobs if job.accepted_at is not None)

    @cached_property
    def delivery_latencies(self) -> list[float]:
        return sorted(job.first_delivered_at - job.offered_at for job in self.jobs if job.delivery_count)

    @cached_property
    def retry_gaps(self) -> list[list[float]]:
        return [
            [later - earlier for earlier, later in pairwise([job.first_delivered_at, *redelivery_times])]
            for job, redelivery_times in self.index.redeliveries.items()
        ]

    def compute_rate(self, times: list[float]) -> float | None:
        """Occurrences a second, from the first enqueue to the last of them."""
        duration = max(times) - self.jobs[0].offered_at if times else 0
        return len(times) / duration if duration > 0 else None


type _MetricFunction = Callable[[_MetricInputs], float | None]
_FUNCTIONS: dict[str, _MetricFunction] = {}


def compute_metrics(facts: TrialFacts) -> Findings:
    trial = _MetricInputs(facts)
    values = {name: compute(trial) for name, compute in _FUNCTIONS.items()}
    for event in facts.index.get_events(ev.MetricsCollected):
        values |= event.metrics
    return Findings(metrics=values)


def _compute_median(values: Iterable[float]) -> float | None:
    return median(samples) if (samples := list(values)) else None


def _register_metric(name: str, *, unit: str) -> Callable[[_MetricFunction], _MetricFunction]:
    def register(function: _MetricFunction) -> _MetricFunction:
        _UNITS[name] = unit
        _FUNCTIONS[name] = function
        return function

    return register


@_register_metric("enqueue_p50", unit="s")
def compute_enqueue_p50(trial: _MetricInputs) -> float | None:
    return _compute_median(trial.enqueue_latencies)


@_register_metric("enqueue_p99", unit="s")
def compute_enqueue_p99(trial: _MetricInputs) -> float | None:
    times = trial.enqueue_latencies
    return times[math.ceil(0.99 * len(times)) - 1] if times else None


@_register_metric("enqueue_rate", unit="/s")
def compute_enqueue_rate(trial: _MetricInputs) -> float | None:
    return trial.compute_rate([job.accepted_at for job in trial.jobs if job.accepted_at is not None])


@_register_metric("throughput", unit="/s")
def compute_throughput(trial: _MetricInputs) -> float | None:
    return trial.compute_rate(
        [job.first_applied_at for job in trial.jobs if job.first_applied_at is not None]
    )


@_register_metric("first_delivery", unit="s")
def compute_first_delivery(trial: _MetricInputs) -> float | None:
    return _compute_median(trial.delivery_latencies)


@_register_metric("first_delivery_max", unit="s")
def compute_first_delivery_max(trial: _MetricInputs) -> float | None:
    # A job that still waits has waited longer than any other, and for no known time.
    if any(not job.delivery_count for job in trial.jobs_by_outcome["stranded"]):
        return None
    return trial.delivery_latencies[-1] if trial.delivery_latencies else None


@_register_metric("recovery", unit="s")
def compute_recovery(trial: _MetricInputs) -> float | None:
    """From a fault's firing until the last of the jobs offered before it healed has finished."""
    if (
        not trial.index.disruptive_firings
        or trial.jobs_by_outcome["stranded"]
        or trial.jobs_by_outcome["missing"]
        # An effect that is counted in the app's own records has no time.
        or (trial.index.effect_names and not trial.index.sink_events)
        or trial.jobs_by_outcome["unverified"]
    ):
        return None
    offered = [job.offered_at for job in trial.jobs]
    all_finished = [0.0, *accumulate((job.finished_at or 0.0 for job in trial.jobs), max)]
    return max(
        max(0.0, all_finished[bisect_right(offered, firing.healed_at or firing.event.t)] - firing.event.t)
        for firing in trial.index.disruptive_firings
    )


@_register_metric("loss_window", unit="s")
def compute_loss_window(trial: _MetricInputs) -> float | None:
    """The longest stretch of enqueues that one firing lost."""
    if (
        not trial.index.is_inspected
        or trial.jobs_by_outcome["unverified"]
        or trial.jobs_by_outcome["missing"]
    ):
        return None
    fired = [firing.event.t for firing in trial.index.disruptive_firings]
    jobs_by_firing: defaultdict[int, list[JobRecord]] = defaultdict(list)
    for job in trial.jobs_by_outcome["lost"]:
        jobs_by_firing[bisect_left(fired, job.offered_at)].append(job)
    widths = (
        max(job.accepted_at or job.offered_at for job in jobs) - jobs[0].offered_at
        for jobs in jobs_by_firing.values()
    )
    return max(widths, default=0.0)


@_register_metric("peak_retry_rate", unit="/s")
def compute_peak_retry_rate(trial: _MetricInputs) -> float | None:
    times = sorted(t for redelivery_times in trial.index.redeliveries.values() for t in redelivery_times)
    peak_count = max(
        (bisect_left(times, t + _RETRY_WINDOW) - index for index, t in enumerate(times)), default=0
    )
    return peak_count / _RETRY_WINDOW


@_register_metric("retry_gap", unit="s")
def compute_retry_gap(trial: _MetricInputs) -> float | None:
    return _compute_median(gap for gaps in trial.retry_gaps for gap in gaps)


@_register_metric("retry_growth", unit="")
def compute_retry_growth(trial: _MetricInputs) -> float | None:
    return _compute_median(
        later / earlier for gaps in trial.retry_gaps for earlier, later in pairwise(gaps) if earlier
    )


@_register_metric("max_deliveries", unit="")
def compute_max_deliveries(trial: _MetricInputs) -> float | None:
    return max((job.delivery_count for job in trial.jobs), default=None)


@_register_metric("max_in_flight", unit="")
def compute_max_in_flight(trial: _MetricInputs) -> float | None:
    starts = sorted(start for start, _ in trial.index.calls)
    ends = sorted(end for _, end in trial.index.calls)
    return max((max(1, index - bisect_right(ends, t)) for index, t in enumerate(starts, 1)), default=None)


@_register_metric("rejected_enqueues", unit="")
def count_rejected_enqueues(trial: _MetricInputs) -> float | None:
    return sum(answer.answer == "fail" for answer in trial.index.get_events(ev.EnqueueAnswered))


@_register_metric("unknown_enqueues", unit="")
def count_unknown_enqueues(trial: _MetricInputs) -> float | None:
    return sum(job.enqueue_status == "unknown" or job.committed is not None for job in trial.jobs)


@_register_metric("suppressed", unit="")
def count_suppressed(trial: _MetricInputs) -> float | None:
    return sum(job.suppressed_by is not None and not job.applied_count for job in trial.jobs)


@_register_metric("restarts", unit="")
def count_restarts(trial: _MetricInputs) -> float | None:
    return sum(event.by_itself for event in trial.index.get_events(ev.ActorExited))


CHECKER = Checker(check=compute_metrics, metric_units=_UNITS, order=60)
