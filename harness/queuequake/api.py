"""The Python interface."""

import json
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path

from queuequake import report
from queuequake.check.result import Result
from queuequake.execute.pool import TrialPool
from queuequake.execute.run import Run, RunOptions
from queuequake.plan.selection import plan_run
from queuequake.scenario.load import load_scenario_mapping
from queuequake.scenario.tree import from_python, to_python


def run(
    scenario: str | PathLike[str] | Mapping[str, object],
    *,
    seed: int | None = None,
    overrides: Mapping[str, object] | None = None,
    out: str | PathLike[str] | None = None,
    parallel: int | None = None,
    runtime: str = "process",
) -> Result:
    """Run a scenario, given by name, group, path or as a mapping, and write its reports.

    The keys of `overrides` are dotted paths, as for `--set`. Raises `BadInput` for a mistake in either.
    """
    override_arguments = [_format_override(path, value) for path, value in (overrides or {}).items()]
    output_directory = None if out is None else Path(out)
    options = RunOptions(
        output_directory=output_directory,
        seed=RunOptions.resolve_seed(seed),
        parallel=parallel,
        override_arguments=override_arguments,
        runtime=runtime,
    )
    with TrialPool() as pool:
        source = load_scenario_mapping(scenario) if isinstance(scenario, Mapping) else fspath(scenario)
        cases, skipped = plan_run([source], options.overrides, runtime=runtime)
        current_run = Run(pool, options)
        current_run.manifest.skipped = skipped
        current_run.execute_cases(current_run.register_cases(cases), while_waiting=report.preload_formats)
    result = current_run.build_result()
    report.write_reports(result, current_run.output_directory)
    return result


def _format_override(path: str, value: object) -> str:
    plain = to_python(from_python(value, f"overrides[{path!r}]"))
    return f"{path}={json.dumps(plain, ensure_ascii=False)}"
