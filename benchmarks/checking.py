"""The time to check a history of 100,000 jobs, and its report's size: `python benchmarks/checking.py`."""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from queuequake.history import events as ev
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.report import write_reports
from queuequake.report.run_result import load_result
from queuequake.report.trial_report import load_trial_report
from queuequake.scenario.model import Batch, Case, FaultSpec

JOB_COUNT = 100_000
ROUND_COUNT = 5


def generate_events() -> Iterator[ev.AnyEvent]:
    """Yield a history in which 10% of the jobs are lost and 10% are delivered twice."""
    case = Case(
        jobs=[Batch(count=JOB_COUNT)], faults=[FaultSpec(do="power-loss", target="redis", time=(50, 50))]
    )
    yield ev.TrialStarted(
        0,
        format=ev.HISTORY_FORMAT_VERSION,
        scenario="large",
        name="default",
        trial=1,
        seed=1,
        case=case,
        document={},
        runtime="",
    )
    for index in range(JOB_COUNT):
        t, key, worker = index / 1000, f"a1b2c3d4-{index}", f"worker-{index % 8 + 1}"
        if index == JOB_COUNT // 2:
            yield from (ev.FaultFired(t, 0, ["redis"], hit=True), ev.FaultHealed(t, 0, hit=True))
        yield from (
            ev.EnqueueRequested(t, key, "producer-1"),
            ev.EnqueueAnswered(round(t + 0.0002, 6), key, "ok"),
        )
        t = round(t + 0.0005, 6)
        if index % 10:
            yield from (ev.JobDelivered(t, key, worker), ev.EffectApplied(t, key, worker))
        if index % 10 == 1:
            yield from (ev.JobDelivered(t, key, worker), ev.EffectSkipped(t, key, worker))
    yield from (ev.StoreInspected(JOB_COUNT / 1000, held={}), ev.TrialEnded(JOB_COUNT / 1000))


def main(output_directory: Path) -> None:
    manifest_case = ManifestCase(scenario="large", name="default", trials=1, folder="large", repeat="")
    history = manifest_case.get_history_path(output_directory, 1)
    history.parent.mkdir(parents=True)
    Manifest(
        format=ev.HISTORY_FORMAT_VERSION,
        id="",
        command="run",
        started="",
        seed=1,
        plan="",
        cases=[manifest_case],
    ).save(output_directory)
    with history.open("wb") as file:
        event_count = sum(bool(file.write(msgspec.json.encode(event) + b"\n")) for event in generate_events())
    rates = []
    for _ in range(ROUND_COUNT):
        started = time.process_time()
        trial = load_trial_report(history)
        rates.append(event_count / (time.process_time() - started))
    write_reports(load_result(output_directory, {history: trial}), output_directory)
    print(f"{event_count:,} events, {trial.result.counts['lost']:,} jobs lost")
    print(f"{statistics.median(rates):,.0f} events per CPU second ({min(rates):,.0f} to {max(rates):,.0f})")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB peak RSS")
    print(f"report.html: {(output_directory / 'report.html').stat().st_size:,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
