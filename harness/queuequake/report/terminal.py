"""The report on the terminal; plain text when the output is not one."""

import io
import sys
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

from msgspec.structs import replace
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table as RichTable
lazy from rich.text import Text

from queuequake.check.result import Result
from queuequake.report import messages, views
from queuequake.report.advice import RemedyFinder
from queuequake.report.explain import format_details, format_heading
from queuequake.report.messages import StyledText
from queuequake.report.text import escape_to_single_line
from queuequake.report.views.table import Table, TableRow

_STYLES = {"harm": "bold red", "unknown": "magenta", "twice": "cyan", "good": "green", "plain": ""}
# Wide enough that a pipe or a CI log gets each row on one line.
_PLAIN_WIDTH = 400
_MIN_COLUMN_PADDING = 8  # beside the longest word of a heading
_COLUMN_WIDTH = 20
_MAX_UNWRAPPED_LENGTH = 28


def print_result(result: Result, output_directory: Path | None) -> None:
    """`output_directory` holds the reports, if they were written."""
    console = Console(width=None if sys.stdout.isatty() else _PLAIN_WIDTH)
    # A reader may leave early, as `head` does. Rich would then exit 1, whatever the verdict.
    console.on_broken_pipe = lambda: setattr(console, "quiet", True)  # type: ignore[method-assign]

    def print_line(text: str = "", style: str = "") -> None:
        # Unbroken, so that a command can be copied.
        console.print(Text(_escape_unencodable(text, console.encoding), style), soft_wrap=True)

    with console:
        for table in views.build_tables(result):
            print_line()
            print_line(escape_to_single_line(table.title), "bold")
            for part in _fit_table(table, console.width) if sys.stdout.isatty() else [table]:
                if part.rows:
                    console.print(_render_table(part, console.encoding))
            for note in table.notes:
                print_line(escape_to_single_line(note))
        detailed_cases, omission_note = messages.select_detailed_cases(result)
        remedy_finder = RemedyFinder(result)
        for case in detailed_cases:
            print_line()
            print_line(format_heading(case), _STYLES[messages.describe_status(case).severity])
            print_line("\n".join(format_details(case)))
            if advice := remedy_finder.get_advice(case):
                print_line(f"  {escape_to_single_line(advice)}")
        if notes := list(
            filter(
                None,
                [omission_note, *messages.collect_case_notes(result), *messages.collect_run_notes(result)],
            )
        ):
            print_line("\n" + "\n".join(map(escape_to_single_line, notes)))
        print_line()
        for styled in (messages.build_headline(result), messages.summarize_statuses(result)):
            print_line(escape_to_single_line(styled.text), _STYLES[styled.severity])
        if output_directory:
            print_line(escape_to_single_line(f"Report: {output_directory / 'report.html'}"))


def preload_renderer() -> None:
    """Draw a table that nobody sees: rich imports much of itself on first use."""
    table = Table(title="", columns=["warm"], rows=[TableRow([StyledText("up", "good")])])
    Console(file=io.StringIO()).print(_render_table(table, "utf-8"))


def _escape_unencodable(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _fit_table(table: Table, width: int) -> Iterator[Table]:
    """Rearrange a table for a terminal, so that its words are not broken."""
    if table.is_grouped_by_scenario:
        yield replace(table, rows=list(_group_by_scenario(table.rows)))
    elif sum(len(max(name.split(), key=len)) + _MIN_COLUMN_PADDING for name in table.columns) <= width:
        yield table
    else:
        for rows in batched(table.rows, max(1, width // _COLUMN_WIDTH - 1), strict=False):
            transposed = zip(map(StyledText, table.columns), *(row.cells for row in rows), strict=True)
            header, *lines = (TableRow(list(cells)) for cells in transposed)
            yield Table(title=table.title, columns=[cell.text for cell in header.cells], rows=lines)


def _group_by_scenario(rows: list[TableRow]) -> Iterator[TableRow]:
    previous = None
    for row in rows:
        if (case := row.case) is None or case.case == "default":
            previous = None
            yield row
            continue
        if case.scenario != previous:
            yield TableRow([StyledText(case.scenario), *[StyledText("")] * (len(row.cells) - 1)])
        previous = case.scenario
        yield TableRow([StyledText(f"  {case.case}"), *row.cells[1:]])


def _render_table(table: Table, encoding: str) -> RichTable:
    def render_cell(styled: StyledText) -> Text:
        text = Text.assemble(
            (_escape_unencodable(escape_to_single_line(styled.text), encoding), _STYLES[styled.severity])
        )
        if annotation := escape_to_single_line(styled.annotation):
            text.append(f"\n{annotation}" if lines else f" ({annotation})", "dim")
        return text

    lines = box.SIMPLE_HEAD if sys.stdout.isatty() else None
    rich_table = RichTable(box=lines, show_edge=False, pad_edge=False, collapse_padding=bool(lines))
    filled = [
        index for index in range(len(table.columns)) if any(row.cells[index].text for row in table.rows)
    ]
    for index in filled:
        name = table.columns[index]
        longest = max(len(row.cells[index].text) for row in table.rows)
        rich_table.add_column(
            render_cell(StyledText(name)),
            justify="right" if name in table.numeric_columns else "left",
            overflow="fold",
            # Names keep their line, and the longer phrases beside them wrap.
            no_wrap=index == 0 and longest <= _MAX_UNWRAPPED_LENGTH,
        )
    for row in table.rows:
        rich_table.add_row(*(render_cell(row.cells[index]) for index in filled))
    return rich_table
