"""The time of a sweep on production timeouts: `python benchmarks/sweeps.py [SCENARIO ...]`.

It sweeps Celery's starter, or else each scenario file of a deployed app.
The exit status is 1 if a sweep is over its budget, which assumes two idle cores.
"""

import sys
from pathlib import Path

from timing import (
    TEMPORARY_DIRECTORY,
    get_children_cpu_seconds,
    install_wheel,
    read_cases,
    time_cli,
    time_command,
)

STARTER_BUDGET, APP_BUDGET = 120, 300  # seconds


def measure_sweep(scenario: Path, budget: int) -> bool:
    """Print the measurements, and return whether the sweep was within its budget."""
    time_command(install_wheel() / "queuequake", "setup", scenario)
    cpu_seconds_before = get_children_cpu_seconds()
    seconds, output_directory = time_cli("sweep", scenario, exit_codes=range(1, 2))
    cpu_seconds, cases = get_children_cpu_seconds() - cpu_seconds_before, read_cases(output_directory)
    unsafe_count = sum(case["guarantee"] == "broken" for case in cases)
    virtual_hours = sum(case["clock"]["virtual_seconds"] for case in cases) / 3600
    print(
        f"{scenario.name}: {seconds:.0f} s (budget {budget} s), {cpu_seconds:.0f} CPU s, {len(cases)} cases, "
        f"{unsafe_count} unsafe, {virtual_hours:.1f} virtual hours"
    )
    return seconds <= budget


def main() -> None:
    if paths := sys.argv[1:]:
        results = [measure_sweep(Path(path).absolute(), APP_BUDGET) for path in paths]
    else:
        time_command(install_wheel() / "queuequake", "init", "celery")
        results = [measure_sweep(TEMPORARY_DIRECTORY / "celery.quake.yaml", STARTER_BUDGET)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
