"""The sentences that every report shares."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from queuequake.check.formatting import format_count
from queuequake.check.registry import EXPECTED_ZERO_COUNTS, VIOLATION_COUNTS
from queuequake.check.result import CaseResult, JobTrace, JobTraceStep, Result
from queuequake.report.notes import format_untested_idempotency_note
from queuequake.report.properties import format_properties
from queuequake.scenario.model import MARK_FAULT
from queuequake.scenario.units import format_long_duration

type Severity = Literal["harm", "unknown", "twice", "good", "plain"]

_VIOLATION_NOUNS = {
    "lost": "loss",
    "missing": "missing job",
    "stranded": "stranding",
    "dead": "dead letter",
    "applied_twice": "double effect",
    "phantom": "phantom",
    "stalled": "stall",
    "violations": "violated check",
    "ticks_missed": "missed tick",
    "ticks_repeated": "repeated tick",
    "out_of_order": "reordering",
    "overlaps": "overlap",
    "early": "early delivery",
}
_VIOLATION_VERBS = {
    "lost": "lost",
    "missing": "not done",
    "stranded": "stranded",
    "dead": "dead-lettered",
    "applied_twice": "applied twice",
    "phantom": "applied without being accepted",
    "out_of_order": "applied out of order",
    "overlaps": "open twice at once",
    "early": "delivered before the delay had passed",
}
_MAX_DETAILED_CASES = 20
_MIN_REPORTED_RECOVERY = 5.0
_MAX_HEADLINE_FAILURES = 3


class StyledText(Struct, frozen=True):
    text: str
    severity: Severity = "plain"
    annotation: str = ""  # such as a spread; a table shows it in brackets or on a line of its own


def format_case_title(case: CaseResult) -> str:
    return case.scenario if case.case == "default" else f"{case.scenario} / {case.case}"


def format_settings(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def format_count_name(name: str) -> str:
    return name.replace("_", " ")


def get_worst_violation(case: CaseResult) -> str | None:
    return next((name for name in VIOLATION_COUNTS if case.counts[name]), None)


def format_faults(case: CaseResult) -> str:
    disruptive = [fault for fault in case.faults if fault.do != MARK_FAULT]
    # Beside another fault, a late start is only part of the set-up.
    names = (
        f"{fault.do} {fault.target}"
        for fault in [each for each in disruptive if each.do != "start"] or disruptive
    )
    return " + ".join(dict.fromkeys(names)) or "no fault"


def format_nonzero_counts(case: CaseResult, *, exclude: str = "") -> str:
    """The counts that ought to be 0 and are not."""
    names = [name for name in (*EXPECTED_ZERO_COUNTS, "unverified") if case.counts[name] and name != exclude]
    return ", ".join(f"{case.counts[name]:,} {format_count_name(name)}" for name in names)


def describe_outcome(case: CaseResult) -> StyledText:
    """What became of the jobs, in a few words."""
    if case.guarantee == "broken":
        return StyledText(format_nonzero_counts(case), "harm", format_recovery(case))
    if case.guarantee == "unknown":
        return StyledText("unknown" if case.reason else format_nonzero_counts(case), "unknown")
    recovery = format_recovery(case)
    if case.counts["duplicates"]:
        return StyledText(
            f"no loss, {format_count(case.counts['duplicates'], 'duplicate')}", "twice", recovery
        )
    return StyledText("no loss", "good", recovery)


def format_recovery(case: CaseResult) -> str:
    """Say when the jobs came back, if that took long enough to matter."""
    # With a job that never came back, the others' time would mislead.
    if any(case.counts[name] for name in VIOLATION_COUNTS if name != "applied_twice"):
        return ""
    seconds = case.metrics.get("recovery", 0)
    return f"recovered after {format_long_duration(seconds)}" if seconds >= _MIN_REPORTED_RECOVERY else ""


def describe_guarantee(case: CaseResult) -> StyledText:
    severities: dict[str, Severity] = {"held": "good", "broken": "harm", "unknown": "unknown"}
    return StyledText(case.guarantee, severities[case.guarantee])


def describe_status(case: CaseResult) -> StyledText:
    if case.status == "fail":
        return StyledText("fail", "harm")
    if case.status == "inconclusive":
        return StyledText("inconclusive", "unknown")
    if case.varied:
        return StyledText("measured")
    if violation := get_worst_violation(case):
        return StyledText(
            f"pass: {_VIOLATION_NOUNS.get(violation, format_count_name(violation))} reproduced, as expected"
        )
    return StyledText("pass", "good")


def summarize_statuses(result: Result) -> StyledText:
    """The statuses, which are about expectations and say nothing of loss."""
    statuses = [case.status for case in result.cases]
    parts = [
        f"{statuses.count(each)} {each}" for each in ("pass", "fail", "inconclusive") if each in statuses
    ]
    severities: dict[str, Severity] = {"pass": "good", "fail": "harm", "inconclusive": "unknown"}
    cases = f" ({format_count(len(statuses), 'case')}: {', '.join(parts)})" if statuses else ""
    return StyledText(f"Status: {result.status}{cases}. Seed {result.seed}.", severities[result.status])


def build_headline(result: Result) -> StyledText:
    """One sentence: were jobs lost, and to which fault?"""
    cases = result.cases
    unknown = sum(case.guarantee == "unknown" for case in cases)
    if broken := [case for case in cases if case.guarantee == "broken"]:
        worst = min(broken, key=get_severity_key)
        if len(cases) == 1:
            return StyledText(f"{_describe_violation(worst)}.", "harm")
        prefix = "for example, " if len(broken) > 1 or unknown else ""
        unknown_suffix = f", and the outcome of {unknown} more is unknown" if unknown else ""
        return StyledText(
            f"{_describe_extent(broken, cases)}{unknown_suffix}: "
            f"{prefix}{_describe_violation(worst)} {_describe_location(worst)}.",
            "harm",
        )
    if unknown or result.reason:
        inconclusive = sum(bool(case.reason) for case in cases)
        if not (inconclusive or result.reason):
            leftover = format_count(sum(case.counts["leftover"] for case in cases), "job")
            return StyledText(
                f"No job was lost, but the store still holds {leftover} that must not run.", "unknown"
            )
        if len(cases) > 1 and inconclusive:
            reason = (
                f"{inconclusive} of {len(cases)} cases {'is' if inconclusive == 1 else 'are'} inconclusive"
            )
        else:
            reason = (result.reason or cases[0].reason or "").partition("\n")[0].rstrip(".")
        return StyledText(f"Whether jobs are lost is unknown: {reason}.", "unknown")
    if not cases:
        searched = result.hunt and format_count(result.hunt.counted_schedules, "fault schedule")
        return StyledText(
            f"No failure was found in {searched}." if searched else "No case fell to this shard."
        )
    jobs = sum(case.jobs - case.counts["unaccepted"] for case in cases)
    absorbed_count = sum(case.counts["absorbed"] for case in cases)
    where = _describe_cause(cases[0]) if len(cases) == 1 else f"in {len(cases)} cases"
    duplicates_text = f"{absorbed_count:,} ran more than once" if absorbed_count else "none ran twice"
    tick_count = int(sum(case.properties.get("ticks_due", 0) for case in cases))
    ticks_text = f"{format_count(tick_count, 'tick')} fell due, and none was missed or repeated"
    if tick_count and not jobs:
        return StyledText(f"The schedule held {where}: {ticks_text}.", "good")
    properties_text = f" Properties: {format_properties(cases[0].properties)}." * bool(
        len(cases) == 1 and cases[0].properties
    )
    return StyledText(
        f"No job was lost {where}: of {format_count(jobs, 'job')}, {duplicates_text}.{properties_text}",
        "twice" if absorbed_count else "good",
    )


def _describe_extent(broken: list[CaseResult], cases: list[CaseResult]) -> str:
    lossy = [bool(case.counts["lost"]) for case in broken]
    what = "lost" if all(lossy) else "lost or mishandled" if any(lossy) else "mishandled"
    if all(case.varied for case in cases):
        settings = [
            len({(case.scenario, *case.varied.settings.items()) for case in some if case.varied})
            for some in (broken, cases)
        ]
        return f"Jobs were {what} with {settings[0]} of {format_count(settings[1], 'setting')}"
    expected = sum(case.status == "pass" for case in broken)
    how = ", as expected" if expected == len(broken) else f" ({expected} as expected)" if expected else ""
    return f"Jobs were {what} in {len(broken)} of {len(cases)} cases{how}"


def _describe_location(case: CaseResult) -> str:
    if case.varied:
        return f"with {format_settings(case.varied.settings)}"
    if case.swept:
        process = f" in {case.swept.process}" if case.swept.process else ""
        return f"at {case.swept.request}{process}, {case.swept.failure}"
    return f"in {format_case_title(case)}"


def get_severity_key(case: CaseResult) -> tuple[bool, int, float]:
    """Lowest for the most severe broken case."""
    violation = get_worst_violation(case) or "lost"
    return (
        case.status == "pass",
        VIOLATION_COUNTS.index(violation),
        -case.counts[violation] / max(case.jobs, 1),
    )


def _describe_cause(case: CaseResult) -> str:
    return (
        f"under {format_faults(case)}"
        if any(fault.do != MARK_FAULT for fault in case.faults)
        else "with no fault injected"
    )


def _describe_violation(case: CaseResult) -> str:
    violation = get_worst_violation(case) or "lost"
    count = case.counts[violation]
    cause = _describe_cause(case)
    if violation == "stalled":
        return (
            f"{count} of {format_count(case.trials, 'trial')} ended with the queue unable to "
            f"run a new job {cause}"
        )
    if violation == "violations":
        return (
            f"The check{'s' * (len(case.violations) > 1)} {', '.join(case.violations)} did not hold {cause}"
        )
    if violation in ("ticks_missed", "ticks_repeated"):
        return (
            f"{case.counts['ticks_missed']:,} missed and {case.counts['ticks_repeated']:,} repeated of "
            f"{format_count(int(case.properties.get('ticks_due', 0)), 'due tick')} {cause}"
        )
    if violation not in _VIOLATION_VERBS:
        return f"{format_count_name(violation).capitalize()}: {count:,} {cause}"
    verb = "was" if count == 1 else "were"
    effects = (
        f" ({'; '.join(list(case.effect_failures)[:_MAX_HEADLINE_FAILURES])})" if case.effect_failures else ""
    )
    return (
        f"{count:,} of {format_count(case.jobs, 'job')} {verb} {_VIOLATION_VERBS[violation]}{effects} {cause}"
    )


def select_detailed_cases(result: Result) -> tuple[list[CaseResult], str]:
    """The cases that a short report gives more than a row, and a sentence on those omitted."""
    cases = [case for case in result.cases if case.status != "pass" or result.hunt]
    cases.sort(key=lambda case: case.status != "fail")
    omitted_count = len(cases) - _MAX_DETAILED_CASES
    return cases[
        :_MAX_DETAILED_CASES
    ], f"report.html explains {format_count(omitted_count, 'more case')}." if omitted_count > 0 else ""


def select_representative_traces(case: CaseResult) -> list[JobTrace]:
    """One trace for each kind of outcome that needs explaining."""
    traces = case.evidence.stories if case.evidence else []
    first: dict[str, JobTrace] = {}
    for trace in traces:
        if trace.outcome in (*VIOLATION_COUNTS, "unverified", *case.missed) or trace.leftover:
            first.setdefault(trace.outcome, trace)
    if not first and "duplicates" in case.missed:
        return [trace for trace in traces if trace.outcome == "absorbed"][:1]
    return list(first.values())


def format_trace_title(trace: JobTrace) -> str:
    return f"{trace.key}: {format_count_name(trace.outcome)}" + (", and left over" if trace.leftover else "")


def format_step_time(step: JobTraceStep) -> str:
    return "" if step.t is None else f"{step.t:.3f}s" if step.t < 120 else format_long_duration(step.t)


def collect_run_notes(result: Result) -> list[str]:
    notes = [f"Inconclusive: {result.reason}"] if result.reason else []
    return [
        *notes,
        *result.notes,
        *(f"Skipped {name}: {requirement}" for name, requirement in result.skipped.items()),
    ]


def collect_case_notes(result: Result) -> list[str]:
    """Each note once, with the cases that it is about."""
    titles_by_note: dict[str, list[str]] = {}
    summed = format_untested_idempotency_note(
        *(case.counts for case in result.cases if case.idempotency_untested)
    )
    for case in result.cases:
        for note in [summed, *case.notes[1:]] if case.idempotency_untested else case.notes:
            titles_by_note.setdefault(note, []).append(format_case_title(case))
    if len(result.cases) == 1:
        return list(titles_by_note)
    return [
        f"{', '.join(names[:3])}{f' and {len(names) - 3} more' if len(names) > 3 else ''}: {note}"
        for note, names in titles_by_note.items()
    ]
