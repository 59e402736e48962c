"""A summary for a pull request or a CI job."""

from collections.abc import Iterator

from queuequake.check.result import Result
from queuequake.report import markup, messages, views
from queuequake.report.advice import RemedyFinder
from queuequake.report.explain import format_details, format_heading
from queuequake.report.formats import svg
from queuequake.report.plot import get_plottable_rows
from queuequake.scenario.write import dump_scenario

FILE = "report.md"
_LEGEND = (
    "*Guarantee* says what became of the jobs: it is broken if any was lost, missing, stranded, "
    "dead-lettered, applied twice or applied without being accepted, if a check did not hold, or if the "
    "workers stalled. *Status* says whether "
    "that is what the scenario expected. A duplicate is a further delivery of the same job."
)


def render(result: Result) -> str:
    return markup.join_blocks(*_render_blocks(result)) + "\n"


def _render_blocks(result: Result) -> Iterator[str]:
    remedy_finder = RemedyFinder(result)
    yield f"## queuequake {markup.escape_markdown(result.command)}"
    yield f"**{markup.escape_markdown(messages.build_headline(result).text)}**"
    yield markup.escape_markdown(remedy_finder.get_headline_advice() or "")
    yield markup.escape_markdown(messages.summarize_statuses(result).text)
    yield markup.render_list(messages.collect_run_notes(result))
    for table in views.build_tables(result):
        yield f"### {markup.escape_markdown(table.title)}"
        yield markup.render_table(table)
    if get_plottable_rows(result):
        yield f"![Loss against cost]({svg.FILE})"
    if result.cases:
        yield _LEGEND
    yield markup.render_list(messages.collect_case_notes(result))
    detailed_cases, omission_note = messages.select_detailed_cases(result)
    for case in detailed_cases:
        yield f"### {markup.escape_markdown(format_heading(case))}"
        yield markup.escape_markdown(case.about)
        yield markup.render_code_block("\n".join(line.removeprefix("  ") for line in format_details(case)))
        yield markup.escape_markdown(remedy_finder.get_advice(case) or "")
        if result.hunt:
            yield markup.render_code_block(dump_scenario(case.document), "yaml")
    yield omission_note
