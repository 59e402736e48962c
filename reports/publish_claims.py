"""Write claims.md from a run of the catalog: `python reports/publish_claims.py [RUN ...]`."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from publishing import REPORTS_DIRECTORY, format_provenance, run_cli
from queuequake.check.registry import COUNT_NAMES, format_measurement
from queuequake.check.result import CaseResult, Result
from queuequake.check.run import aggregate_status
from queuequake.report import markup, messages
from queuequake.report.merge import merge_runs
from queuequake.report.messages import StyledText
from queuequake.report.views.table import Table, TableRow
from queuequake.scenario import catalog
from queuequake.scenario.load import summarize_scenario

_INTRODUCTION = """\
# Claims about job queues, tested

Each id below stands for something that is commonly said of queues on PostgreSQL and Redis, or, if it starts
with `incident-`, for a public bug report. A scenario states what it expects, in counts and ratios, and
*pass* means that the measurement met it. Most scenarios pass by reproducing a failure in one case and
its remedy in another. [Outcomes](../docs/outcomes.md) defines the counts and the metrics."""


def render_page(result: Result) -> str:
    scenarios: dict[str, list[CaseResult]] = {}
    for case in result.cases:
        if case.claims:
            scenarios.setdefault(case.scenario, []).append(case)
    parts = [
        _INTRODUCTION,
        format_provenance(__file__, [result]),
        markup.escape_markdown(messages.summarize_statuses(result).text),
    ]
    parts += [
        markup.render_list(messages.collect_run_notes(result)),
        "\n".join(_render_claim_index(scenarios)),
    ]
    for name, cases in scenarios.items():
        parts += [
            f"## {markup.escape_markdown(name)}",
            _escape_except_code(cases[0].about),
            markup.render_table(_build_measurement_table(cases)),
            markup.render_code_block(f"queuequake run {name}", "sh"),
        ]
    return markup.join_blocks(*parts) + "\n"


def _escape_except_code(about: str) -> str:
    """Escape `about` for Markdown, except for its code spans."""
    pieces = re.split(r"( ?`[^`\n]+` ?)", about)
    return "".join(
        piece if index % 2 else markup.escape_markdown(piece) for index, piece in enumerate(pieces)
    )


def _render_claim_index(scenarios: dict[str, list[CaseResult]]) -> Iterator[str]:
    links_by_claim: dict[str, dict[str, str]] = {}
    # The libraries have a page of their own.
    for scenario in (
        summarize_scenario(entry) for entry in catalog.load_catalog() if entry.group != "libraries"
    ):
        for claim in scenario["claims"]:
            links_by_claim.setdefault(claim, {})[scenario["name"]] = (
                f"{markup.escape_markdown(scenario['name'])}: not run"
            )
    for name, cases in scenarios.items():
        for claim in dict.fromkeys(claim for case in cases for claim in case.claims):
            status = aggregate_status((case for case in cases if claim in case.claims), None)
            links_by_claim.setdefault(claim, {})[name] = (
                f"[{markup.escape_markdown(name)}](#{name}): {status}"
            )
    yield from (markup.render_row(["Claim", "Tested by"]), markup.render_row(["---", "---"]))
    yield from (
        markup.render_row([f"`{claim}`", "; ".join(links_by_claim[claim].values())])
        for claim in sorted(links_by_claim)
    )


def _build_measurement_table(cases: Sequence[CaseResult]) -> Table:
    # A baseline case has no expectations, but the other cases' ratios refer to its values.
    expected = (case.document.get(key) or {} for case in cases for key in ("expect", "expect_some"))
    metrics = [
        name
        for name in dict.fromkeys(name for expectations in expected for name in expectations)
        if name not in COUNT_NAMES
    ]
    rows = [
        TableRow(
            [
                *map(StyledText, (case.case, messages.format_faults(case), f"{case.jobs:,}")),
                messages.describe_outcome(case),
                *(
                    StyledText(format_measurement(name, case.metrics[name]) if name in case.metrics else "-")
                    for name in metrics
                ),
                StyledText(case.status, messages.describe_status(case).severity),
            ]
        )
        for case in cases
    ]
    return Table(
        title="",
        columns=["Case", "Faults", "Jobs", "Outcome", *metrics, "Status"],
        numeric_columns=("Jobs", *metrics),
        rows=rows,
        notes=[f"{case.case}: {text}" for case in cases for text in filter(None, (*case.unmet, case.reason))],
    )


if __name__ == "__main__":
    result = merge_runs([*map(Path, sys.argv[1:])] or [run_cli("run all")], REPORTS_DIRECTORY)
    (REPORTS_DIRECTORY / "claims.md").write_text(render_page(result), encoding="utf-8")
    sys.exit(result.exit_code)
