"""What the checkers found in one trial, and in the trials of one case."""

from collections.abc import Sequence
from functools import cached_property
lazy from statistics import median

from msgspec import Struct, field

from queuequake.check.registry import COUNT_NAMES, EXPECTED_ZERO_COUNTS, VIOLATION_COUNTS
from queuequake.history import events as ev


class TrialResult(Struct, frozen=True, kw_only=True):
    start_event: ev.TrialStarted | None = None
    is_complete: bool = False  # the history could be checked; if not, nothing is counted
    inconclusive_reason: str | None = None
    has_unfired_fault: bool = False  # that reason is a fault that fired fewer times than asked
    log_tail: str = ""  # that goes with the reason
    bad_input: str | None = None
    job_count: int = 0
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNT_NAMES, 0))
    hidden_counts: dict[str, int] = {}  # see `Findings`
    fired_counts: list[int] = []  # for each fault of the case
    hit_counts: list[int] = []
    metrics: dict[str, float] = {}
    duration: float = 0.0
    unexpected_shape: str | None = None  # see `sweep_steps`
    is_request_absent: bool = False

    @property
    def is_guarantee_broken(self) -> bool:
        return any(self.counts[name] for name in VIOLATION_COUNTS)

    @property
    def has_hit(self) -> bool:
        """Whether every fault hit that must, and at least one did if the case has any."""
        faults = (
            zip(self.start_event.case.faults, self.hit_counts, strict=True)
            if self.start_event and self.is_complete
            else ()
        )
        hits = [(count, fault.idle) for fault, count in faults if not fault.is_marker]
        return all(count or idle for count, idle in hits) and (not hits or any(count for count, _ in hits))

    @property
    def nonzero_counts(self) -> set[str]:
        """The counts that are expected to be 0 and are not."""
        return {name for name in EXPECTED_ZERO_COUNTS if self.counts[name] or self.hidden_counts.get(name)}

    @property
    def measurements(self) -> dict[str, float]:
        return self.metrics | {
            name: count + self.hidden_counts.get(name, 0) for name, count in self.counts.items()
        }


class CaseTrials:
    """The trials of one case, in order."""

    def __init__(self, results: Sequence[TrialResult]) -> None:
        self.results = results
        self.complete_results = {
            number: trial for number, trial in enumerate(results, 1) if trial.is_complete
        }
        self.start_event = next((trial.start_event for trial in results if trial.start_event), None)

    @cached_property
    def total_counts(self) -> dict[str, int]:
        trials = self.complete_results.values()
        return {name: sum(trial.counts[name] for trial in trials) for name in COUNT_NAMES}

    @cached_property
    def medians(self) -> dict[str, float]:
        """Of each count and metric, over the trials that measured it."""
        samples = [trial.measurements for trial in self.complete_results.values()]
        names = dict.fromkeys(name for sample in samples for name in sample)
        return {name: float(median(sample[name] for sample in samples if name in sample)) for name in names}

    def format_label(self, number: int) -> str:
        return f"trial {number}: " if len(self.results) > 1 else ""
