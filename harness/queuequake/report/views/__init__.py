"""The tables of a result, which the terminal, Markdown and HTML each draw in their own way."""

from queuequake.check.result import Result
from queuequake.report.views import cases, compare, hunt, sweep
from queuequake.report.views.table import Table


def build_tables(result: Result) -> list[Table]:
    return [*build_exploration_tables(result), *cases.build_tables(result)]


def build_exploration_tables(result: Result) -> list[Table]:
    """Those that a plain run does not have."""
    return [table for view in (hunt, compare, sweep) for table in view.build_tables(result)]
