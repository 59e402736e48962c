"""Write libraries.md from runs: `python reports/publish_libraries.py [RUN ...]`.

Without arguments it runs the `libraries` group, and sweeps each library on its safest settings.
Of several runs of one library, the last counts.
"""

import math
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from publishing import REPORTS_DIRECTORY, format_provenance, run_cli
from queuequake.check.formatting import format_count
from queuequake.check.result import CaseResult, Result
from queuequake.extend import Preset
from queuequake.report import markup
from queuequake.report.merge import merge_runs
from queuequake.scenario import catalog
from queuequake.scenario.units import format_long_duration

_FAULT_LABELS = {
    "kill-before": "Killed before the effect",
    "kill-after": "Killed after the effect",
    "kill-child": "Child killed",
    "partition": "Partition",
    "drop-reply": "Dropped reply",
    "restart": "Server restart",
}
_VIOLATION_LABELS = {
    "lost": "lost",
    "stranded": "not back within {timeout}",
    "dead": "dead-lettered, not back within {timeout}",
    "applied_twice": "applied twice",
    "phantom": "phantom",
    "leftover": "done, but still held after {timeout}",
    "stalled": "stalled",
}
_INTRODUCTION = """\
# Queue libraries under faults

Each library runs its [starter app](../docs/presets.md) on its defaults, and on its safest settings where
those differ. Every timeout has the library's default value, and times are on the virtual clock.
One worker runs one job at a time (Dramatiq's runs two).

A cell counts the jobs that did not simply run once, and gives the time from the fault until the last job was
done. Bold marks a job that was not done, or not cleared, when the trial ended. A job that is *not back* is
still in the store, and a *lost* one is not. A *stalled* trial's worker took no further job.
[Outcomes](../docs/outcomes.md) defines the words. A child is not killed where the worker is one process and
that would repeat an hour's wait.

| Fault | Is |
| --- | --- |
| Killed | SIGKILL to all of the worker's processes during the third job, and a new worker at once |
| Child killed | SIGKILL to the one process that runs that job, before its effect |
| Partition | the worker hears nothing from the store for 6 s, from that job on |
| Dropped reply | the store acts on the worker's first fetch, and the connection resets before the reply |
| Server restart | a clean stop during that job, for 2 s. Redis has `appendonly yes` |
| Sweep | a kill or a dropped reply at each request of one job's lifecycle, on the safest settings |"""


def group_by_library(results: Sequence[Result], command: str) -> dict[str, dict[str, CaseResult]]:
    libraries: dict[str, dict[str, CaseResult]] = {}
    for case in (case for result in results if result.command == command for case in result.cases):
        libraries.setdefault(case.scenario, {})[case.case] = case
    return libraries


def render_page(results: Sequence[Result]) -> str:
    libraries, sweeps = group_by_library(results, "run"), group_by_library(results, "sweep")
    columns = ["Library", "Settings", *_FAULT_LABELS.values(), "Sweep"]
    rows = [columns, ["---"] * len(columns)]
    details = []
    for name, cases in libraries.items():
        sweep_cases = list(sweeps.get(name, {}).values())
        sample = cases["safest-kill-before"]
        link = f"[{_load_preset(sample).library}](#{_get_anchor(sample)})"
        safest_cells = [*_format_cells(cases, "safest"), _summarize_sweep(sweep_cases)]
        if "defaults-kill-before" in cases:
            rows.append([link, "defaults", *_format_cells(cases, "defaults"), ""])
            rows.append([link, "safest", *safest_cells])
        else:  # its defaults are its safest settings
            rows.append([link, "defaults", *safest_cells])
        details += _render_details(sample, list(cases.values()), sweep_cases)
    sizes = {(case.trials, case.jobs) for cases in libraries.values() for case in cases.values()}
    size = " or ".join(
        f"{format_count(trials, 'trial')}, with {format_count(jobs, 'job')} in all" for trials, jobs in sizes
    )
    parts = [_INTRODUCTION, f"{format_provenance(__file__, results)} Each fault's cell is from {size}."]
    return markup.join_blocks(*parts, "\n".join(map(markup.render_row, rows)), *details) + "\n"


def _format_cells(cases: dict[str, CaseResult], settings: str) -> list[str]:
    names = (f"{settings}-{fault}" for fault in _FAULT_LABELS)
    return [format_cell(cases[name]) if name in cases else "*not run*" for name in names]


def format_cell(case: CaseResult) -> str:
    if case.reason:  # not `guarantee`, which a leftover job also leaves unknown
        return "*inconclusive*"
    phrases = [f"**{violation}**" for violation in _describe_violations(case)]
    if case.counts["absorbed"]:
        phrases.append(f"{case.counts['absorbed']} ran again")
    outcome = ", ".join(phrases) or "all ran once"
    if "recovery" not in case.metrics or not case.counts["once"] + case.counts["absorbed"]:
        return outcome
    subject = "the rest done" if any(case.counts[name] for name in ("lost", "dead", "stranded")) else "done"
    return f"{outcome}; {subject} after {format_long_duration(math.ceil(case.metrics['recovery']))}"


def _describe_violations(case: CaseResult) -> Iterator[str]:
    timeout = format_long_duration(case.clock.recover_within) if case.clock else "the wait"
    for name, template in _VIOLATION_LABELS.items():
        if case.counts[name]:
            yield f"{case.counts[name]} {template.format(timeout=timeout)}"


def _summarize_sweep(sweep_cases: Sequence[CaseResult]) -> str:
    if not sweep_cases:
        return "*not swept*"
    counts = Counter(
        next((name for name in _VIOLATION_LABELS if case.counts[name]), case.guarantee)
        for case in sweep_cases
    )
    phrases = [f"**{counts[name]} {name.replace('_', ' ')}**" for name in _VIOLATION_LABELS if counts[name]]
    phrases += [f"*{counts['unknown']} inconclusive*"] if counts["unknown"] else []
    return f"{format_count(len(sweep_cases), 'case')}: {', '.join(phrases) or 'all held'}"


def _render_details(
    sample: CaseResult, cases: list[CaseResult], sweep_cases: Sequence[CaseResult]
) -> list[str]:
    preset = _load_preset(sample)
    about = statistics.mode(case.about for case in cases)  # the scenario's, which most cases inherit
    notes = [f"{case.case}: {case.about}" for case in cases if case.about != about]
    notes += [f"{case.case}: {text}" for case in cases for text in (*case.unmet, case.reason) if text]
    steps = [
        [
            markup.escape_markdown(f"{step.request} ({step.phase})" if step.phase else step.request),
            step.failure,
            format_cell(case),
        ]
        for case in sweep_cases
        if (step := case.swept) and (any(_describe_violations(case)) or case.guarantee == "unknown")
    ]
    header = [["Sweep step", "Failure", "Outcome"], ["---"] * 3]
    return [
        f"## {preset.library}",
        f"{markup.escape_markdown(about)} Tested with {_format_versions(sample)}.",
        preset.recovery,
        markup.render_list(notes),
        "\n".join(map(markup.render_row, header + steps)) if steps else "",
        markup.render_code_block(
            f"queuequake run {sample.scenario}\nqueuequake {_format_sweep_command(sample.scenario)}", "sh"
        ),
    ]


def _format_versions(case: CaseResult) -> str:
    requires = case.document["requires"]
    pinned = [pin for key in ("pip", "npm", "go") for pin in requires.get(key, [])]
    # Programs are not pinned, so query their installed versions.
    pinned += [
        subprocess.check_output([program, "--version"], text=True).partition("(")[0].strip()
        for program in requires.get("programs", [])
    ]
    return ", ".join(f"`{pin}`" for pin in pinned)


def _load_preset(case: CaseResult) -> Preset:
    preset: Preset = metadata.entry_points(group="queuequake.presets")[case.document["app"]["inspect"]].load()
    return preset


def _get_anchor(case: CaseResult) -> str:
    return _load_preset(case).library.lower()


def _format_sweep_command(scenario: str) -> str:
    return f"sweep {scenario} --case safest-kill-before"


def _run_measurements() -> list[Path]:
    return [
        run_cli("run libraries"),
        *(
            run_cli(_format_sweep_command(scenario.name))
            for scenario in catalog.find_scenarios(["libraries"])
        ),
    ]


if __name__ == "__main__":
    results = [
        merge_runs([directory], REPORTS_DIRECTORY)
        for directory in [*map(Path, sys.argv[1:])] or _run_measurements()
    ]
    (REPORTS_DIRECTORY / "libraries.md").write_text(render_page(results), encoding="utf-8")
    # Violations that a sweep finds are findings. Only `run` cases have expectations that can fail.
    sys.exit(
        any(
            case.status != "pass"
            for cases in group_by_library(results, "run").values()
            for case in cases.values()
        )
    )
