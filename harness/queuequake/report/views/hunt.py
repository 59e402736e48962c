"""What a hunt covered, and the smallest schedule of faults that it found to fail."""

from collections.abc import Iterator

from queuequake.check.formatting import format_count
from queuequake.check.result import CaseResult, Result
from queuequake.history.manifest import HuntFinding
from queuequake.report.messages import StyledText
from queuequake.report.views.table import Table, TableRow
from queuequake.scenario.units import format_duration


def build_tables(result: Result) -> Iterator[Table]:
    if not (hunt := result.hunt):
        return
    if hunt.finding and result.cases:
        yield _build_schedule_table(hunt.finding, result.cases[0])
    inconclusive_suffix = f", of which {hunt.inconclusive:,} were inconclusive" if hunt.inconclusive else ""
    hit = "" if hunt.hit is None else f" A fault hit in {hunt.hit:,} of the conclusive ones."
    faults_by_reason: dict[str, list[str]] = {}
    for fault, reason in hunt.left_out.items():
        faults_by_reason.setdefault(reason, []).append(fault)
    yield Table(
        title="What the hunt covered",
        columns=["Fault", "Hits"],
        numeric_columns=("Hits",),
        rows=[
            TableRow([StyledText(fault), StyledText(f"{hits:,}")])
            for fault, hits in sorted(hunt.covered.items())
        ],
        notes=[
            f"It ran {format_count(hunt.schedules, 'schedule')}{inconclusive_suffix}, "
            f"in {format_duration(hunt.spent)} "
            f"of a budget of {format_duration(hunt.budget)}.{hit}",
            *(f"Not drawn: {', '.join(faults)} ({reason})." for reason, faults in faults_by_reason.items()),
        ],
    )


def _build_schedule_table(finding: HuntFinding, case: CaseResult) -> Table:
    return Table(
        title="The minimal schedule",
        columns=["Fault", "When"],
        rows=[
            TableRow([StyledText(f"{fault.do} {fault.target}"), StyledText(fault.trigger)], case)
            for fault in case.faults
        ],
        notes=[
            f"Found after {format_duration(finding.found_after)}, "
            f"with {format_count(finding.first_faults, 'fault')} and "
            f"{format_count(finding.first_jobs, 'job')}; "
            f"shrunk to {format_count(len(case.faults), 'fault')} "
            f"and {format_count(case.jobs // max(case.trials, 1), 'job')}.",
            f"It is written out as {finding.file}, which {_describe_reproducibility(finding)}.",
        ],
    )


def _describe_reproducibility(finding: HuntFinding) -> str:
    if not finding.attempts:
        return "was not run again before the hunt ended"
    return f"reproduced the failure in {finding.reproduced} of {format_count(finding.attempts, 'trial')}"
