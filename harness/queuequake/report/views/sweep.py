"""A job's lifecycle, step by step, with what a failure at each step does to it."""

from collections.abc import Iterator

from queuequake.check.result import CaseResult, Result
from queuequake.history.manifest import SweepCell
from queuequake.report import messages
from queuequake.report.messages import StyledText
from queuequake.report.views.table import Table, TableRow

type _Entry = tuple[SweepCell, CaseResult]


def build_tables(result: Result) -> Iterator[Table]:
    lifecycles: dict[tuple[str, str], list[_Entry]] = {}
    for case in result.cases:
        for cell in [case.swept, *case.swept.equivalents] if case.swept else ():
            lifecycles.setdefault((case.scenario, cell.life), []).append((cell, case))
    for (scenario, lifecycle), entries in lifecycles.items():
        entries.sort(key=lambda entry: _get_row_order(entry[0]))
        has_processes = any(cell.process for cell, _ in entries)
        yield Table(
            title=f"A job's lifecycle in {scenario}: {lifecycle}",
            columns=["Step", *["Process"] * has_processes, "Request", "Failure", "Outcome"],
            numeric_columns=("Step",),
            link_column_index=2 + has_processes,
            rows=list(_build_rows(entries, has_processes=has_processes)),
            notes=[
                f"Step {cell.step}, {cell.failure}, is written out as {cell.file}."
                for cell, _ in entries
                if cell.file
            ],
        )


def _get_row_order(cell: SweepCell) -> tuple[int, bool, bool]:
    is_before_step = cell.failure.endswith(("before the request", "before the effect"))
    return cell.step, not is_before_step, not cell.failure.startswith("killed")


def _build_rows(entries: list[_Entry], *, has_processes: bool) -> Iterator[TableRow]:
    previous = None
    for cell, case in entries:
        request = cell.request + (f" ({cell.phase})" if cell.phase else "")
        step = [str(cell.step), *[cell.process] * has_processes, request]
        labels = [""] * len(step) if step == previous else step
        yield TableRow([*map(StyledText, [*labels, cell.failure]), _describe_outcome(cell, case)], case)
        previous = step


def _describe_outcome(cell: SweepCell, case: CaseResult) -> StyledText:
    outcome = messages.describe_outcome(case)
    text, severity, annotations = outcome.text, outcome.severity, [outcome.annotation]
    if case.guarantee == "broken":
        failures = [*case.effect_failures, *(f"the check {name} failed" for name in case.violations)]
        text = f"UNSAFE: {text}" + (f": {'; '.join(failures)}" if failures else "")
    elif case.status == "fail":
        text, severity = f"{text}; fails: {case.unmet[0]}", "harm"
    if case.swept and cell is not case.swept:
        annotations.append(f"as step {case.swept.step}")
    return StyledText(text, severity, "; ".join(filter(None, annotations)))
