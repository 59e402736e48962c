"""Several runs, checked again and joined into one result."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from queuequake.check.result import CaseResult, Result
from queuequake.check.run import aggregate_status
from queuequake.errors import BadInput
from queuequake.history.manifest import HISTORY_FILE, MANIFEST_FILE, Manifest
from queuequake.report.messages import format_case_title
from queuequake.report.run_result import load_result
from queuequake.scenario.tree import check_text


def merge_runs(runs: Sequence[Path], output_directory: Path) -> Result:
    """The result's paths are relative to `output_directory`."""
    directories: dict[str, Path] = {}
    manifests: list[Manifest] = []
    notes: list[str] = []
    for run in (run for directory in runs for run in _find_runs(directory)):
        check_text(str(run), "the run's directory")
        manifest = Manifest.load(run)
        if manifest.id in directories:
            notes.append(
                f"The run {directories[manifest.id]} was given twice (again as {run}); it counts once."
            )
        else:
            directories[manifest.id] = run
            manifests.append(manifest)
    if not manifests:
        raise BadInput("there is no run to report on")
    if len(manifests) > 1 and any(manifest.hunt for manifest in manifests):
        raise BadInput("a hunt cannot be merged with another run; report on it alone")

    results = [rebase_paths(load_result(run), run, output_directory) for run in directories.values()]
    cases = [case for result in results for case in result.cases]
    if any(manifest.shard for manifest in manifests):
        cases.sort(key=lambda case: (case.group, case.scenario))
    reasons = [*(result.reason for result in results), *_describe_missing_shards(manifests)]
    reason = "; ".join(dict.fromkeys(filter(None, reasons))) or None
    notes += [*(note for result in results for note in result.notes), *_describe_repeated_cases(cases)]
    seeds = list(dict.fromkeys(manifest.seed for manifest in manifests))
    if len(seeds) > 1:
        notes.append(f"The runs had {len(seeds)} different seeds; each case's command gives its own.")
    commands = {manifest.command for manifest in manifests}
    return Result(
        status=aggregate_status(cases, reason),
        seed=seeds[0],
        command=commands.pop() if len(commands) == 1 else "report",
        started=min(manifest.started for manifest in manifests),
        reason=reason,
        notes=list(dict.fromkeys(notes)),
        skipped={name: requirement for result in results for name, requirement in result.skipped.items()},
        hunt=results[0].hunt,
        cases=cases,
    )


def _find_runs(directory: Path) -> list[Path]:
    """Return `directory` if it is a run, or else the runs below it.

    Whatever may hide a run is among them, to be refused when it is loaded; so is a directory with none.
    """
    found: list[Path] = []
    seen: set[Path] = set()
    walk = directory.walk(follow_symlinks=True, on_error=lambda error: found.append(Path(error.filename)))
    for path, subdirectories, files in walk:
        if path.resolve() in seen:
            subdirectories.clear()
        elif MANIFEST_FILE in files:
            found.append(path)
            subdirectories.clear()
        elif HISTORY_FILE in files:
            raise BadInput(
                f"{path} has a history, but what holds it is not a run ({MANIFEST_FILE} is missing); "
                "restore that file, or name the other runs"
            )
        else:
            found += [path / name for name in files if not (path / name).exists()]  # broken links
        seen.add(path.resolve())
    return sorted(found) or [directory]


def rebase_paths(result: Result, run: Path, output_directory: Path) -> Result:
    """Make the result's paths, which are relative to `run`, relative to `output_directory`."""

    def rebase_path(path: str) -> str:
        return os.path.relpath(run.resolve() / path, output_directory.resolve())

    for case in result.cases:
        case.folder = rebase_path(case.folder)
        if case.swept and case.swept.file:
            case.swept.file = rebase_path(case.swept.file)
    if result.hunt and (finding := result.hunt.finding):
        finding.file = rebase_path(finding.file)
    return result


def _describe_missing_shards(manifests: list[Manifest]) -> Iterator[str]:
    splits: dict[tuple[str, int], set[int]] = {}
    for manifest in manifests:
        if manifest.shard:
            splits.setdefault((manifest.plan, manifest.shard[1]), set()).add(manifest.shard[0])
    for (_, total), given in splits.items():
        if missing := [f"{index}/{total}" for index in range(1, total + 1) if index not in given]:
            subject = f"shard {missing[0]} is" if len(missing) == 1 else f"shards {', '.join(missing)} are"
            suffix = " (the shards given come from different plans)" if len(splits) > 1 else ""
            yield f"{subject} missing{suffix}"


def _describe_repeated_cases(cases: list[CaseResult]) -> Iterator[str]:
    if repeated := [name for name, times in Counter(map(format_case_title, cases)).items() if times > 1]:
        suffix = f" and {len(repeated) - 3} more" if len(repeated) > 3 else ""
        yield f"Run more than once, and listed once for each run: {', '.join(repeated[:3])}{suffix}."
