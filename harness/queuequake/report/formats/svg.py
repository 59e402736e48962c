"""The plot of a comparison, as a file that Markdown can show."""

from queuequake.check.result import Result
from queuequake.report.plot import get_plottable_rows, render_plot

FILE = "loss-against-cost.svg"


def render(result: Result) -> str | None:
    settings = get_plottable_rows(result)
    return render_plot(settings) if settings else None
