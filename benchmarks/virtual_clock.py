"""What the virtual clock saves and costs: `python benchmarks/virtual_clock.py [--baseline BIN]`.

Times are wall times from command to verdict, on the unmodified starters, with a warm cache. The exit status
is 1 if a median misses its target.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from timing import TEMPORARY_DIRECTORY, format_time_range, install_wheel, read_cases, time_cli, time_command

MIN_CELERY_SPEEDUP = 300
MIN_BULLMQ_SPEEDUP = 15
MAX_ADDED_SECONDS = 1.0
CASE_OPTIONS = ("--case", "killed-after-effect")
NO_FAULT_OPTIONS = (*CASE_OPTIONS, "--set", "faults=[]")


def init_starter(library: str) -> Path:
    """Write the starter of `library`, run it once to fill the caches, and return its scenario file."""
    directory = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY))
    time_command(install_wheel() / "queuequake", "init", library, cwd=directory)
    path = directory / f"{library}.quake.yaml"
    time_cli("run", path, *NO_FAULT_OPTIONS)
    return path


def measure_recovery(path: Path, clock: str) -> tuple[float, float]:
    """Return the wall time of the verdict, and the job's recovery time on the trial's clock."""
    wall_seconds, output_directory = time_cli("run", path, *CASE_OPTIONS, "--set", f"clock={clock}")
    (case,) = read_cases(output_directory)
    if not case["counts"]["absorbed"]:
        sys.exit(f"{path.name} delivered no job again with clock={clock}: {case['counts']}")
    return wall_seconds, case["metrics"]["recovery"]


def report_target(description: str, is_met: bool) -> bool:
    print(f"  {description}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def compare_celery_with_its_recovery(path: Path, run_count: int) -> bool:
    print("Celery with acks_late, killed after the effect", flush=True)
    samples = [measure_recovery(path, "virtual") for _ in range(run_count)]
    print(f"  verdict: {format_time_range([wall for wall, _ in samples])}")
    print(f"  recovery: {statistics.median(recovery for _, recovery in samples):.0f} s")
    speedup = statistics.median(recovery / wall for wall, recovery in samples)
    return report_target(
        f"{speedup:.0f} times sooner, target {MIN_CELERY_SPEEDUP}", speedup >= MIN_CELERY_SPEEDUP
    )


def compare_bullmq_clocks(path: Path, run_count: int) -> bool:
    print("BullMQ on its defaults, killed after the effect", flush=True)
    medians = {}
    # On the real clock a run is a minute of waiting, so one is enough.
    for clock, count in (("virtual", run_count), ("real", 1)):
        times, recoveries = zip(*(measure_recovery(path, clock) for _ in range(count)), strict=True)
        medians[clock] = statistics.median(times)
        recovery = statistics.median(recoveries)
        print(f"  clock={clock}: {format_time_range(list(times))}, recovery {recovery:.0f} s")
    speedup = medians["real"] / medians["virtual"]
    return report_target(
        f"{speedup:.1f} times sooner, target {MIN_BULLMQ_SPEEDUP}", speedup >= MIN_BULLMQ_SPEEDUP
    )


def compare_with_baseline(path: Path, run_count: int, baseline_bin: Path) -> bool:
    print(f"{path.name} without a fault, against {baseline_bin}", flush=True)

    def time_trial(bin_directory: Path) -> float:
        output_directory = tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY)
        return time_command(
            bin_directory / "queuequake", "run", path, *NO_FAULT_OPTIONS, "--out", output_directory
        )

    time_trial(baseline_bin)  # fills its caches
    installations = {"this version": install_wheel(), "baseline": baseline_bin}
    times: dict[str, list[float]] = {name: [] for name in installations}
    for index in range(run_count):
        for name in sorted(installations, reverse=bool(index % 2)):
            times[name].append(time_trial(installations[name]))
    for name, seconds in times.items():
        print(f"  {name}: {format_time_range(seconds)}")
    added = statistics.median(current - baseline for current, baseline in zip(*times.values(), strict=True))
    return report_target(
        f"{added:+.2f} s, target at most +{MAX_ADDED_SECONDS:g} s", added <= MAX_ADDED_SECONDS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--baseline",
        type=lambda text: Path(text).absolute(),
        metavar="BIN",
        help="the directory with the `queuequake` command of a version without the virtual clock",
    )
    parser.add_argument("--runs", type=int, default=5, help="runs of each measurement (default: 5)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error(f"--runs must be at least 1, got {arguments.runs}")
    if arguments.baseline and not (arguments.baseline / "queuequake").is_file():
        parser.error(f"--baseline {arguments.baseline} contains no `queuequake` command")
    print(f"{os.process_cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    celery_path, bullmq_path = init_starter("celery"), init_starter("bullmq")
    targets_met = [
        compare_celery_with_its_recovery(celery_path, arguments.runs),
        compare_bullmq_clocks(bullmq_path, arguments.runs),
    ]
    if arguments.baseline:
        for path in (celery_path, bullmq_path):
            targets_met.append(compare_with_baseline(path, arguments.runs, arguments.baseline))
    else:
        print("A trial that needs no recovery is not compared without --baseline.")
    sys.exit(not all(targets_met))


if __name__ == "__main__":
    main()
