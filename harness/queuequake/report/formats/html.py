"""The whole result as one page, which needs neither a network nor scripts."""

from urllib.parse import quote

from queuequake.check.formatting import format_count
from queuequake.check.registry import COUNT_NAMES, format_measurement
from queuequake.check.result import CaseResult, Result, TimelineLane
from queuequake.report import messages, views
from queuequake.report.advice import RemedyFinder
from queuequake.report.formats import svg
from queuequake.report.grid import build_grids
from queuequake.report.pages import template_environment
from queuequake.report.plot import compute_axis_ticks
from queuequake.scenario.write import dump_scenario

FILE = "report.html"

_MEANINGS = {
    "lost": "accepted, never applied, and not in the store: a silent loss",
    "missing": "not done when the wait ended; no inspector shows whether the store still holds it",
    "stranded": "never applied, and still waiting in the store",
    "dead": "never applied, and dead-lettered",
    "applied_twice": "its effect was applied more than once",
    "phantom": "applied, though it was never accepted",
    "unverified": "never applied, and the store could not be fully inspected",
    "absorbed": "delivered more than once, applied once",
    "once": "delivered once, applied once",
    "deduplicated": "never run, because a job with its `unique` value was queued or running",
    "unaccepted": "the producer was never told yes",
    "duplicates": "deliveries beyond each job's first",
    "leftover": "applied or rejected, yet still in the store as unfinished",
    "violations": "checks of the app's own that did not hold",
    "stalled": "trials after which a new job did not run",
    "ticks_missed": "due times of the schedule that had no tick",
    "ticks_repeated": "ticks beyond the first for a due time",
    "out_of_order": "first applied after a later job of their group",
    "overlaps": "open at the sink twice at once",
    "early": "delivered before their delay had passed",
}

for _part in ("case.html.jinja", "timeline.html.jinja", "style.css"):
    template_environment.get_template(_part)
_page = template_environment.get_template("report.html.jinja")


def render(result: Result) -> str:
    numbers = {id(case): number for number, case in enumerate(result.cases, 1)}
    remedy_finder = RemedyFinder(result)

    def get_anchor(case: CaseResult) -> str:
        return f"case-{numbers[id(case)]}"

    return _page.render(
        result=result,
        grids=build_grids(result.cases),
        tables=views.build_exploration_tables(result),
        plot=svg.render(result),
        meanings={name: _MEANINGS.get(name, "") for name in (*_MEANINGS, *COUNT_NAMES)},
        first_advice=remedy_finder.get_headline_advice(),
        advice=remedy_finder.get_advice,
        anchor=get_anchor,
        messages=messages,
        format_count=format_count,
        format_measurement=format_measurement,
        scenario_text=dump_scenario,
        ticks=compute_axis_ticks,
        render_activity_path=_render_activity_path,
        # "./" keeps a directory's name from being read as a URL scheme.
        link=lambda path: f"./{quote(path)}",
    )


def _render_activity_path(lane: TimelineLane) -> str:
    """An SVG path of the lane's activity, one unit wide for each slice and ten high."""
    maximum = max(lane.activity)
    heights = [-(-count * 10 // maximum) for count in lane.activity]
    changes = (f"H{x}V{10 - h}" for x, h in enumerate(heights) if x == 0 or h != heights[x - 1])
    return f"M0 10{''.join(changes)}H{len(heights)}V10Z"
