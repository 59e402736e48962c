"""Building a `CaseResult`: the verdict of `check` on one case, with evidence and notes."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from queuequake.check.formatting import format_trigger
from queuequake.check.outcomes import OUTCOMES
from queuequake.check.registry import COUNT_NAMES, SUSPECT_COUNTS, VIOLATION_COUNTS
from queuequake.check.result import (
    BlockedAddress,
    CaseResult,
    ClockSummary,
    Evidence,
    FaultSummary,
    TrialSample,
)
from queuequake.check.run import CheckedCase
from queuequake.check.trial_result import TrialResult
from queuequake.report.notes import (
    format_untested_idempotency_note,
    list_clock_notes,
    list_effect_notes,
    list_isolation_notes,
    list_redirect_notes,
    list_setting_notes,
    list_trial_notes,
)
from queuequake.report.properties import format_properties, measure_properties
from queuequake.report.trial_report import TrialReport
from queuequake.scenario.model import Case


def build_case_result(checked: CheckedCase, reports: Mapping[int, TrialReport]) -> CaseResult:
    """`reports` has the complete trials, by number."""
    planned, trials, verdict = checked.planned, checked.trials, checked.verdict
    start_event, results = trials.start_event, list(trials.complete_results.values())
    case = start_event.case if start_event else Case()
    counts = trials.total_counts
    is_untested = bool(case.app and not case.app.effects and any(counts[name] for name in OUTCOMES))
    notes = (
        list(list_trial_notes(start_event, counts, list(reports.values()))) if start_event and results else []
    )
    blocked = _sum_blocked(list(reports.values()))
    replaced = sorted({name for report in reports.values() for name in report.replaced_variables})
    clock = _summarize_clock(list(reports.values()))
    effect_failures = sum((Counter(report.effect_failures) for report in reports.values()), Counter[str]())
    violations = {name: text for report in reports.values() for name, text in report.violations.items()}
    notes += list_effect_notes(effect_failures, violations, list(reports.values()))
    # A sweep has dozens of cases, and its table names those that break a property.
    if (properties := measure_properties(case, trials)) and not planned.swept:
        notes.append(f"Properties: {format_properties(properties)}.")
    notes += next(filter(None, (report.violation_examples for report in reports.values())), [])
    notes += list_clock_notes(clock, list(reports.values()))
    evidence = _select_evidence(reports, verdict.failed_trial)
    notes += list_setting_notes(evidence.servers if evidence else [], is_app=bool(case.app))
    notes += list_redirect_notes(list(reports.values()))
    notes += list_isolation_notes(blocked, replaced)
    return CaseResult(
        scenario=planned.scenario,
        case=planned.name,
        claims=planned.claims,
        status=verdict.status,
        guarantee=checked.guarantee,
        reason=verdict.reason,
        trials=len(results),
        jobs=sum(trial.job_count for trial in results),
        counts=counts,
        faults=[
            FaultSummary(
                do=fault.do,
                target=fault.target,
                trigger=format_trigger(fault),
                asked=fault.times * planned.trials,
                fired=sum(trial.fired_counts[index] for trial in results),
                hit=sum(trial.hit_counts[index] for trial in results),
            )
            for index, fault in enumerate(case.faults)
        ],
        metrics={name: round(value, 6) for name, value in trials.medians.items() if name not in COUNT_NAMES},
        effects={
            name: {
                outcome: sum(each.effect_counts[name][outcome] for each in reports.values())
                for outcome in OUTCOMES
            }
            for name in case.named_effects
        },
        effect_failures=dict(effect_failures.most_common()),
        violations=violations,
        properties=properties,
        unmet=verdict.unmet_messages,
        missed=verdict.unmet_names,
        log=next((trial.log_tail for trial in trials.results if trial.inconclusive_reason), ""),
        notes=[format_untested_idempotency_note(counts), *notes] if is_untested else notes,
        blocked=blocked,
        replaced_variables=replaced,
        idempotency_untested=is_untested,
        group=planned.group,
        about=case.about,
        queue=_get_queue_name(case) or planned.scenario,
        remedies=case.remedies,
        runtime=start_event.runtime if start_event else "",
        seconds=clock.real_seconds if clock else round(sum(trial.duration for trial in results), 3),
        clock=clock,
        repeat=planned.repeat,
        folder=planned.folder,
        document=start_event.document if start_event else {},
        samples=[
            TrialSample(
                trial=number,
                jobs=trial.job_count,
                counts=trial.counts,
                metrics=trial.metrics,
                hit=trial.has_hit,
                ended_by=reports[number].ended_by,
            )
            for number, trial in trials.complete_results.items()
        ],
        evidence=evidence,
        varied=planned.varied,
        swept=planned.swept,
    )


def _summarize_clock(reports: list[TrialReport]) -> ClockSummary | None:
    """Return None for histories of format 1, which do not record the clock."""
    if not (selections := [report.clock for report in reports if report.clock]):
        return None
    selection = next((each for each in selections if each.fallback_reason), selections[0])
    seconds = sum(report.result.duration for report in reports)
    return ClockSummary(
        mode=selection.mode,
        virtual_seconds=round(seconds, 3),
        real_seconds=round(seconds - sum(report.skipped_seconds for report in reports), 3),
        recover_within=selection.recover_within,
        observe=selection.observe,
        fallback_reason=selection.fallback_reason,
    )


def _sum_blocked(reports: list[TrialReport]) -> list[BlockedAddress]:
    counts = Counter[tuple[str, str]]()
    for report in reports:
        for event in report.blocked:
            counts[event.address, event.actor] += event.count
    return [BlockedAddress(address=address, actor=actor, count=n) for (address, actor), n in counts.items()]


def _select_evidence(reports: Mapping[int, TrialReport], failed_trial: int | None) -> Evidence | None:
    if not reports:
        return None
    number = failed_trial or max(reports, key=lambda number: _get_relevance_key(reports[number].result))
    evidence = reports[number].evidence
    # A hunt's trial ran under another number.
    return evidence and replace(evidence, trial=number)


def _get_queue_name(case: Case) -> str | None:
    if case.queue:
        return case.queue.name
    # One bare word is a preset, which is named after its library.
    return case.app.inspect if case.app and re.fullmatch(r"[a-z-]+", case.app.inspect or "") else None


def _get_relevance_key(trial: TrialResult) -> tuple[int, ...]:
    return (
        *(trial.counts[name] for name in VIOLATION_COUNTS),
        bool(trial.inconclusive_reason),
        *(trial.counts[name] for name in SUSPECT_COUNTS),
        trial.counts["duplicates"],
    )
