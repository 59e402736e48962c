"""Building a run's `Result`: the verdicts of `check`, with evidence and notes."""

from collections.abc import Mapping
from pathlib import Path

from queuequake.check.result import Result
from queuequake.check.run import check_run
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.report.case_result import build_case_result
from queuequake.report.trial_report import TrialReport, load_trial_report

_NO_REPORTS: Mapping[Path, TrialReport] = frozendict()


def load_result(
    run_directory: Path,
    cached_reports: Mapping[Path, TrialReport] = _NO_REPORTS,
    manifest: Manifest | None = None,
) -> Result:
    """`cached_reports` has the trials that need not be read again, by the path of their history."""
    manifest = manifest or Manifest.load(run_directory)
    reports = dict(cached_reports)

    def get_report(planned: ManifestCase, number: int) -> TrialReport:
        path = planned.get_history_path(run_directory, number)
        if path not in reports:
            reports[path] = load_trial_report(path)
        return reports[path]

    run = check_run(manifest, lambda planned, number: get_report(planned, number).result)
    omission_notes = [
        f"Not swept in {case.scenario}: {case.name}. That trial's job was done without {case.swept.request}."
        for case in run.omitted_cases
        if case.swept
    ]
    return Result(
        status=run.status,
        seed=manifest.seed,
        command=manifest.command,
        started=manifest.started,
        reason=run.reason,
        notes=[*manifest.notes, *omission_notes],
        skipped=manifest.skipped,
        hunt=manifest.hunt,
        cases=[
            build_case_result(
                case, {number: get_report(case.planned, number) for number in case.trials.complete_results}
            )
            for case in run.cases
        ],
    )
