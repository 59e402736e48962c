"""The cost of checking properties: `python benchmarks/properties.py [groups|beat]`.

`groups` checks 25,000 and 100,000 jobs, ten to a group, and fails if the time per job doubles.
`beat` runs a day of an hourly Celery beat schedule, and fails if that takes over two minutes.
"""

import sys
import time
from collections.abc import Iterator

from queuequake.check.trial import analyze_events
from queuequake.history import events as ev
from queuequake.scenario.model import Batch, Case
from timing import ROOT, read_cases, time_cli

JOB_COUNTS = (25_000, 100_000)
GROUP_SIZE = 10
ROUND_COUNT = 3
MAX_BEAT_SECONDS = 120


def generate_events(job_count: int) -> Iterator[ev.AnyEvent]:
    """Each group has one job deduplicated, one out of order and one open twice at once."""
    groups = [f"group-{index}" for index in range(job_count // GROUP_SIZE)]
    case = Case(
        jobs=[Batch(count=GROUP_SIZE, group=group, unique=group) for group in groups],
        expect=dict.fromkeys(("out_of_order", "overlaps", "early"), "any"),
    )
    yield ev.TrialStarted(
        0,
        format=ev.HISTORY_FORMAT_VERSION,
        scenario="",
        name="",
        trial=1,
        seed=1,
        case=case,
        document={},
        runtime="",
    )
    for index in range(job_count):
        group = groups[index % len(groups)]
        yield ev.EnqueueRequested(index + 1, f"job-{index}", "producer-1", unique=group, group=group)
        yield ev.EnqueueAnswered(index + 1.5, f"job-{index}", "ok")
    t = job_count + 2
    for position in (1, 0, *range(2, GROUP_SIZE - 1)):
        for index in range(position * len(groups), (position + 1) * len(groups)):
            t, key = t + 1, f"job-{index}"
            yield ev.JobDelivered(t, key, "worker-1")
            if position == 2:
                yield from (ev.JobDelivered(t, key, "worker-2"), ev.EffectSkipped(t, key, "worker-2"))
            yield ev.EffectApplied(t, key, "worker-1")
    yield from (ev.StoreInspected(t, held={}), ev.LivenessCheckPassed(t), ev.TrialEnded(t))


def measure_groups() -> bool:
    seconds_per_job = []
    for job_count in JOB_COUNTS:
        events, times = list(generate_events(job_count)), []
        for _ in range(ROUND_COUNT):
            started_at = time.process_time()
            counts = analyze_events(events)[0].counts
            times.append(time.process_time() - started_at)
        group_count = job_count // GROUP_SIZE
        assert [counts[name] for name in ("deduplicated", "out_of_order", "overlaps")] == [group_count] * 3
        print(f"{job_count:,} jobs in {group_count:,} groups: {min(times):.2f} CPU seconds")
        seconds_per_job.append(min(times) / job_count)
    growth = seconds_per_job[1] / seconds_per_job[0]
    print(f"The time per job grew {growth:.2f}-fold.")
    return growth < 2


def measure_beat() -> bool:
    settings = {
        "app.processes.beat.count": "1",
        "app.env.PERIOD_MINUTES": "60",
        "periodic": '{cron: "0 * * * *", for: 24h}',
        "faults": "[]",
        "expect.ticks_repeated": "0",
    }
    scenario = ROOT / "scenarios/properties/celery-two-beats.yaml"
    overrides = (f"--set={key}={value}" for key, value in settings.items())
    _, output_directory = time_cli("run", scenario, "--case=both-send", *overrides)
    [case] = read_cases(output_directory)
    print(f"{case['properties']['ticks_due']:.0f} hourly ticks of Celery beat: {case['seconds']:.0f} s")
    return case["seconds"] <= MAX_BEAT_SECONDS


if __name__ == "__main__":
    sections = {"groups": measure_groups, "beat": measure_beat}
    results = [sections[name]() for name in sys.argv[1:] or sections]
    sys.exit(not all(results))
