"""One case in plain text."""

from collections.abc import Iterator

from queuequake.check.formatting import format_count
from queuequake.check.result import CaseResult
from queuequake.report import messages
from queuequake.report.text import escape_control_characters, escape_to_single_line


def explain_case(case: CaseResult) -> str:
    """The verdict, why, one job's trace for each bad outcome, and the command that runs the case again."""
    return "\n".join(
        [
            format_heading(case),
            *format_details(case),
            *(f"  {escape_to_single_line(note)}" for note in case.notes),
        ]
    )


def format_heading(case: CaseResult) -> str:
    return escape_to_single_line(
        f"{messages.format_case_title(case)}: {messages.describe_status(case).text}; guarantee "
        f"{case.guarantee}"
    )


def format_details(case: CaseResult) -> Iterator[str]:
    if case.trials:
        counts = ", ".join(
            format_count(n, "duplicate")
            if name == "duplicates"
            else f"{n:,} {messages.format_count_name(name)}"
            for name, n in case.counts.items()
            if n
        )
        yield (
            f"  {format_count(case.jobs, 'job')} in {format_count(case.trials, 'trial')}: "
            f"{counts or 'no outcome'}"
        )
    yield from (f"  {escape_to_single_line(text)}" for text in case.unmet)
    if case.reason:
        first, *other_lines = escape_control_characters(case.reason).split("\n")
        yield f"  inconclusive: {first}"
        yield from (
            f"    | {line}" for line in (*other_lines, *escape_control_characters(case.log).splitlines())
        )
    for trace in messages.select_representative_traces(case):
        trial = f" (trial {case.evidence.trial})" if case.evidence and case.trials > 1 else ""
        yield f"  job {escape_to_single_line(messages.format_trace_title(trace))}{trial}"
        yield from (
            f"  {messages.format_step_time(step):>10}  {escape_to_single_line(step.text)}"
            for step in trace.steps
        )
    yield f"  run it again: {escape_to_single_line(case.repeat)}"
