"""A table, before it is drawn."""

from msgspec import Struct

from queuequake.check.result import CaseResult
from queuequake.report.messages import Severity, StyledText


class TableRow(Struct):
    cells: list[StyledText]
    case: CaseResult | None = None  # that it describes


class Table(Struct, kw_only=True):
    title: str
    columns: list[str]
    rows: list[TableRow]
    numeric_columns: tuple[str, ...] = ()  # the columns to align right
    is_grouped_by_scenario: bool = False  # its first column is the titles of cases
    link_column_index: int = 0  # the column that links to a row's case
    notes: list[str] = []


def build_count_cell(value: int, severity: Severity) -> StyledText:
    return StyledText(f"{value:,}", severity if value else "plain")
