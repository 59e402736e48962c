"""What isolation adds to a trial of the Celery starter: `python benchmarks/isolation.py [PAIRS]`.

Each pair runs the trial isolated and with `allow: ["*"]`, in alternating order. The exit status is 1 if the
median ratio of their wall times is over the budget.
"""

import statistics
import sys

from timing import (
    TEMPORARY_DIRECTORY,
    format_time_range,
    get_children_cpu_seconds,
    install_wheel,
    time_cli,
    time_command,
)

MAX_RATIO = 1.05
DEFAULT_PAIR_COUNT = 15
MODES = {"isolated": "[]", "not isolated": '["*"]'}


def measure_trial(allow: str) -> dict[str, float]:
    cpu_seconds_before = get_children_cpu_seconds()
    # `app.allow` rules out the virtual clock, and on the real one a killed worker's job takes an hour.
    overrides = (f"app.allow={allow}", "clock=real", "faults=[]")
    options = ("--case", "killed-after-effect", *(f"--set={override}" for override in overrides))
    wall_seconds, _ = time_cli("run", TEMPORARY_DIRECTORY / "celery.quake.yaml", *options)
    return {"wall": wall_seconds, "CPU": get_children_cpu_seconds() - cpu_seconds_before}


def main() -> None:
    pair_count = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_PAIR_COUNT
    time_command(install_wheel() / "queuequake", "init", "celery")
    measure_trial(MODES["isolated"])  # fills the caches
    samples: dict[str, list[dict[str, float]]] = {mode: [] for mode in MODES}
    for index in range(pair_count):
        for mode in sorted(MODES, reverse=bool(index % 2)):
            samples[mode].append(measure_trial(MODES[mode]))
    ratios = {}
    for metric in ("wall", "CPU"):
        seconds = {mode: [sample[metric] for sample in samples[mode]] for mode in MODES}
        for mode in MODES:
            print(f"{metric} time, {mode}: {format_time_range(seconds[mode])}")
        ratios[metric] = statistics.median(a / b for a, b in zip(*seconds.values(), strict=True))
        print(f"{metric} time added by isolation: {ratios[metric] - 1:+.1%}")
    sys.exit(ratios["wall"] > MAX_RATIO)


if __name__ == "__main__":
    main()
