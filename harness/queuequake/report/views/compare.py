"""Loss against cost: one row for each setting."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec import Struct

from queuequake.check.formatting import format_count
from queuequake.check.registry import format_measurement
from queuequake.check.result import CaseResult, Result
from queuequake.report import messages
from queuequake.report.messages import StyledText
from queuequake.report.views.table import Table, TableRow, build_count_cell

_COSTS = {"Enqueue p50": "enqueue_p50", "Enqueue p99": "enqueue_p99", "Throughput": "throughput"}
_FREE_FSYNC = {"tmpfs", "ramfs"}
_UNMEASURED = StyledText("not measured", "unknown")


class ComparisonRow(Struct):
    scenario: str
    values: dict[str, str]
    loss: CaseResult | None = None
    cost: CaseResult | None = None

    @property
    def lost_fraction(self) -> float | None:
        """Of the accepted jobs."""
        if not self.loss or self.loss.reason:
            return None
        return self.loss.counts["lost"] / _count_accepted(self.loss)

    def get_cost_samples(self, metric: str) -> list[float]:
        samples = self.cost.samples if self.cost and not self.cost.reason else []
        return [sample.metrics[metric] for sample in samples if metric in sample.metrics]


def group_comparisons(result: Result) -> list[list[ComparisonRow]]:
    """The settings of each comparison in the result, least loss first. Each run of one has its own."""
    comparisons: dict[tuple[str, ...], list[ComparisonRow]] = {}
    repeats: dict[tuple[object, ...], list[ComparisonRow]] = {}
    for case in result.cases:
        if varied := case.varied:
            matching_rows = repeats.setdefault((case.scenario, *varied.settings.items()), [])
            row = next((each for each in matching_rows if getattr(each, varied.measures) is None), None)
            if row is None:
                matching_rows.append(row := ComparisonRow(case.scenario, varied.settings))
                comparisons.setdefault((case.scenario, *varied.settings), []).append(row)
            setattr(row, varied.measures, case)
    return [
        sorted(rows, key=lambda each: math.inf if each.lost_fraction is None else each.lost_fraction)
        for rows in comparisons.values()
    ]


def compute_loss_probability_bound(trials: int) -> float:
    """The chance of loss in one trial at which this many trials without one happen one time in twenty."""
    return 1 - math.pow(0.05, 1 / trials)


def build_tables(result: Result) -> Iterator[Table]:
    for rows in group_comparisons(result):
        yield Table(
            title=f"Loss against cost: {rows[0].scenario}",
            columns=[
                *rows[0].values,
                *("Jobs lost", "Trials with a loss", "Loss window", "Duplicates"),
                *_COSTS,
            ],
            numeric_columns=("Duplicates",),
            rows=[
                TableRow(
                    [
                        *map(StyledText, each.values.values()),
                        *_build_loss_cells(each.loss),
                        *_build_cost_cells(each),
                    ],
                    each.loss,
                )
                for each in rows
            ],
            notes=list(_list_notes(rows)),
        )


def _count_accepted(case: CaseResult) -> int:
    return max(1, case.jobs - case.counts["unaccepted"])


def _format_spread(metric: str, values: Sequence[float]) -> StyledText:
    median_text = format_measurement(metric, median(values))
    if len(values) == 1:
        return StyledText(median_text)
    return StyledText(
        median_text,
        annotation=f"{format_measurement(metric, min(values))} to {format_measurement(metric, max(values))}",
    )


def _build_loss_cells(case: CaseResult | None) -> list[StyledText]:
    if not case or case.reason:
        return [_UNMEASURED] * 4
    lossy = [sample for sample in case.samples if sample.counts["lost"]]
    other = messages.format_nonzero_counts(case, exclude="lost")
    lost = f"{case.counts['lost']:,} of {_count_accepted(case):,}"
    hit_count = sum(sample.hit or bool(sample.counts["lost"]) for sample in case.samples)
    trials = f"{len(lossy)} of {hit_count}"
    bound = math.ceil(100 * compute_loss_probability_bound(hit_count) - 1e-9) if hit_count else 100
    return [
        StyledText(lost, "harm" if case.guarantee == "broken" else "plain", other and f"and {other}"),
        StyledText(trials, "harm") if lossy else StyledText(trials, annotation=f"chance up to {bound}%"),
        _format_spread("loss_window", [each.metrics["loss_window"] for each in lossy])
        if lossy
        else StyledText("-"),
        build_count_cell(case.counts["duplicates"], "twice"),
    ]


def _build_cost_cells(row: ComparisonRow) -> Iterator[StyledText]:
    for metric in _COSTS.values():
        yield _format_spread(metric, values) if (values := row.get_cost_samples(metric)) else _UNMEASURED


def _list_notes(rows: list[ComparisonRow]) -> Iterator[str]:
    losses = [each.loss for each in rows if each.loss]
    costs = [each.cost for each in rows if each.cost]
    if losses:
        yield f"Loss was measured under: {'; '.join(dict.fromkeys(map(messages.format_faults, losses)))}."
    if any(each.lost_fraction == 0 for each in rows):
        yield (
            "Seeing no loss does not prove there is none: the chance shown is that of a loss in one trial, "
            "at 95% confidence. Only trials in which the faults hit are counted. More --trials lower it."
        )
    disks = sorted({server.filesystem for case in costs if case.evidence for server in case.evidence.servers})
    if disks:
        trials = format_count(min(case.trials for case in costs), "trial")
        yield (
            f"Cost was measured without faults, in {trials} a row, "
            f"on {' and '.join(disks)}. Times and rates are medians, with the lowest and highest in brackets."
        )
    for disk in _FREE_FSYNC.intersection(disks):
        yield f"Warning: fsync costs nothing on {disk}, so durable settings look cheaper here than on a disk."
