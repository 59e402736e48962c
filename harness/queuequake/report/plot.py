"""Loss against cost, as a picture."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from queuequake.check.registry import format_measurement
from queuequake.check.result import Result
from queuequake.report.messages import format_settings
from queuequake.report.views.compare import ComparisonRow, group_comparisons
lazy from queuequake.report.pages import template_environment

_COST_METRIC = "enqueue_p50"
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 64, 536, 36, 286
_LINE_HEIGHT = 20
_CLEARANCE = 20  # between the numbers of two points


class _Point(Struct):
    number: int
    label: str
    lossy: bool
    x: float
    low: float
    high: float
    y: float
    label_y: float


def compute_axis_ticks(maximum: float) -> list[float]:
    """Round numbers from 0 to `maximum` or just beyond, for the ticks of an axis."""
    power = 10 ** math.floor(math.log10(maximum / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= maximum)
    return [step * index for index in range(math.ceil(maximum / step - 1e-9) + 1)]


def get_plottable_rows(result: Result) -> list[ComparisonRow]:
    rows = [row for comparison in group_comparisons(result) for row in comparison]
    return [row for row in rows if row.lost_fraction is not None and row.get_cost_samples(_COST_METRIC)]


def render_plot(rows: Sequence[ComparisonRow]) -> str:
    costs = compute_axis_ticks(max(max(row.get_cost_samples(_COST_METRIC)) for row in rows) or 0.001)
    fractions = compute_axis_ticks(max(row.lost_fraction or 0 for row in rows) or 0.01)

    def scale_x(cost: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * cost / costs[-1], 1)

    def scale_y(fraction: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * fraction / fractions[-1], 1)

    points: list[_Point] = []
    for number, row in enumerate(rows, 1):
        times, fraction = row.get_cost_samples(_COST_METRIC), row.lost_fraction or 0
        cost = median(times)
        x, y, label_y = scale_x(cost), scale_y(fraction), scale_y(fraction) - 12
        while any(abs(other.x - x) < _CLEARANCE and abs(other.label_y - label_y) < 14 for other in points):
            label_y -= 14 if y > (_TOP + _BOTTOM) / 2 else -14
        loss = f"{fraction * 100:.3g}% lost" if fraction else "no loss seen"
        label = f"{format_settings(row.values)[:48]}: {loss}, {format_measurement(_COST_METRIC, cost)}"
        points.append(
            _Point(number, label, fraction > 0, x, scale_x(min(times)), scale_x(max(times)), y, label_y)
        )
    return template_environment.get_template("plot.svg.jinja").render(
        points=points,
        costs=[(scale_x(cost), format_measurement(_COST_METRIC, cost) if cost else "0") for cost in costs],
        shares=[(scale_y(fraction), f"{fraction * 100:.3g}%") for fraction in fractions],
        width=_WIDTH,
        height=_BOTTOM + 70 + _LINE_HEIGHT * len(points),
        left=_LEFT,
        right=_RIGHT,
        top=_TOP,
        bottom=_BOTTOM,
        line=_LINE_HEIGHT,
    )
