"""One row for each case."""

from collections.abc import Iterator

from queuequake.check.result import CaseResult, Result
from queuequake.report import messages
from queuequake.report.messages import StyledText
from queuequake.report.views.table import Table, TableRow, build_count_cell


def build_tables(result: Result) -> Iterator[Table]:
    if cases := [case for case in result.cases if not case.varied and not case.swept]:
        yield Table(
            title="Cases",
            columns=["Case", "Jobs", "Lost", "Duplicates", "Other", "Guarantee", "Status"],
            numeric_columns=("Jobs", "Lost", "Duplicates"),
            is_grouped_by_scenario=True,
            rows=[TableRow(_build_cells(case), case) for case in cases],
        )


def _build_cells(case: CaseResult) -> list[StyledText]:
    # A 0 would suggest that no job was lost.
    is_loss_unknown = case.reason and not case.counts["lost"]
    return [
        StyledText(messages.format_case_title(case)),
        StyledText(f"{case.jobs:,}"),
        StyledText("?", "unknown") if is_loss_unknown else build_count_cell(case.counts["lost"], "harm"),
        build_count_cell(case.counts["duplicates"], "twice"),
        _build_other_cell(case),
        messages.describe_guarantee(case),
        messages.describe_status(case),
    ]


def _build_other_cell(case: CaseResult) -> StyledText:
    # A guarantee that held for the few jobs that were accepted should not look like one for them all.
    unaccepted = f"{unaccepted_count:,} unaccepted" if (unaccepted_count := case.counts["unaccepted"]) else ""
    remarks = ", ".join(filter(None, (unaccepted, messages.format_recovery(case))))
    if nonzero_counts := messages.format_nonzero_counts(case, exclude="lost"):
        return StyledText(nonzero_counts, "harm" if case.guarantee == "broken" else "unknown", remarks)
    return StyledText(remarks)
