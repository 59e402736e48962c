"""False alarms and missed defects: `python benchmarks/trust.py [SCALE] [--only TEXT]`.

SCALE 1 is 2,000 safe trials, half of them with every core kept busy, and 500 losses, half likewise.
It adds 2,000 trials on the virtual clock, half likewise: live jobs that must not be duplicated, and a claim
race that must be found. Each case that must not read `held`, because its fault hits nothing or its app has a
defect, runs 20 times. Healthy schedulers and ordered queues run 200 trials, half of them likewise.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from queuequake import run
from queuequake.check.trial import check_trial
from queuequake.check.trial_result import TrialResult

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from clock_cases import make_claim_race_case, make_live_job_case
from evidence_cases import DEFECTS, MISSES

SAFE_QUEUES = ("postgres", "redis-reliable-list", "redis-stream", "outbox")
WORKER_TRIGGER = {"target": "worker", "at": "before-effect", "job": 7}
SURVIVABLE_FAULTS = {
    "kill before": WORKER_TRIGGER | {"do": "kill"},
    "kill after": WORKER_TRIGGER | {"do": "kill", "at": "after-effect"},
    "term": WORKER_TRIGGER | {"do": "term"},
    "freeze": WORKER_TRIGGER | {"do": "freeze", "for": "400ms"},
    "partition": WORKER_TRIGGER | {"do": "partition", "for": "400ms"},
    "reset": WORKER_TRIGGER | {"do": "reset"},
    "drop reply": WORKER_TRIGGER | {"do": "drop-reply", "at": "after-effect"},
    "kill producer": {"do": "kill", "target": "producer", "wire": {"side": "reply", "nth": 7}},
    "kill store": WORKER_TRIGGER | {"do": "kill", "target": "STORE"},
    "power loss": WORKER_TRIGGER | {"do": "power-loss", "target": "STORE"},
}
START_AFTER_HEAL = {"do": "start", "target": "workers", "when": "cut.healed"}
ENQUEUED_TRIGGER = {"id": "cut", "when": "enqueued"}
POP_TRIGGER = {"target": "worker", "wire": {"match": "brpop", "side": "reply", "nth": 7}}
# Each value is a case and the exact number of jobs that it must lose.
LOSSES = {
    "pop, kill": ({"queue": "redis-list", "faults": [WORKER_TRIGGER | {"do": "kill"}]}, 1),
    "pop, drop reply": ({"queue": "redis-list", "faults": [POP_TRIGGER | {"do": "drop-reply"}]}, 1),
    "pop, kill, among duplicates": (
        {"queue": "redis-list", "jobs": [{"count": 1}, {"count": 19, "fail": 1}]}
        | {"faults": [WORKER_TRIGGER | {"do": "kill", "job": 1}]},
        1,
    ),
    "unsynced append-only file": (
        {"queue": "redis-stream", "redis": {"appendonly": "yes", "appendfsync": "no"}}
        | {"faults": [ENQUEUED_TRIGGER | {"do": "power-loss", "target": "redis"}, START_AFTER_HEAL]},
        20,
    ),
    "no persistence": (
        {"queue": "redis-reliable-list", "redis": {"save": ""}}
        | {"faults": [ENQUEUED_TRIGGER | {"do": "restart", "target": "redis"}, START_AFTER_HEAL]},
        20,
    ),
}
LOSSY_CASES = {name: case for name, (case, _) in LOSSES.items()}
LIVE_JOB_CASES = {
    f"lease {lease}s": make_live_job_case(lease) for lease in (0.3, 1, 3, 10, 30, 60, 300, 3600)
}
CLAIM_RACE_CASES = {"claim race": make_claim_race_case("virtual")}

ORDERED_CASE = {
    "queue": {"name": "postgres", "ordered": "on"},
    "jobs": [{"count": 5, "group": "a", "fail": 1}, {"count": 10, "group": "b"}, {"count": 5, "group": "a"}],
    "producers": 2,
    "expect": {"out_of_order": 0},
}
SCHEDULER_CASE = {
    "queue": {"name": "postgres", "every": "500ms"},
    "jobs": 0,
    "periodic": {"every": "500ms", "for": "2s"},
}
PROPERTY_CASES = {
    "ordered": ORDERED_CASE,
    "ordered, kill": ORDERED_CASE | {"faults": [WORKER_TRIGGER | {"do": "kill"}]},
    "scheduler": SCHEDULER_CASE,
    "scheduler, kill": SCHEDULER_CASE | {"faults": [WORKER_TRIGGER | {"do": "kill", "job": "any"}]},
}


def build_safe_cases() -> dict[str, dict]:
    cases = {}
    for queue in SAFE_QUEUES:
        store = "postgres" if queue == "postgres" else "redis"
        durable = {"redis": {"appendonly": "yes", "appendfsync": "always"}} if store == "redis" else {}
        for name, fault in SURVIVABLE_FAULTS.items():
            faults = json.loads(json.dumps([fault]).replace("STORE", store))
            cases[f"{queue}, {name}"] = {"queue": queue, "faults": faults} | durable
    return cases


@contextmanager
def generate_cpu_load(is_enabled: bool) -> Iterator[None]:
    cores = range(os.process_cpu_count() * is_enabled)
    # The scheduler may allocate CPU time per session, so each process gets its own, like the actors.
    load_processes = [
        subprocess.Popen([sys.executable, "-c", "while 1: 0"], start_new_session=True) for _ in cores
    ]
    try:
        yield
    finally:
        for process in load_processes:
            process.kill()
            process.wait()


def has_no_violation(_: str, trial: TrialResult) -> bool:
    return not (trial.is_guarantee_broken or trial.counts["leftover"])


def has_expected_losses(case_name: str, trial: TrialResult) -> bool:
    return trial.counts["lost"] == LOSSES[case_name][1]


def has_no_expiry(case_name: str, trial: TrialResult) -> bool:
    """Whether no lease expired and no request timed out, which would have ended its process."""
    return has_no_violation(case_name, trial) and not (
        trial.counts["duplicates"] or trial.metrics["restarts"]
    )


def has_double_effect(_: str, trial: TrialResult) -> bool:
    return trial.counts["applied_twice"] > 0


def count_verdicts(
    cases: dict[str, dict], trial_count: int, is_correct: Callable[[str, TrialResult], bool]
) -> Counter[str]:
    """Check each trial alone. The run's directory is kept, to examine any wrong verdict."""
    output_directory, counts = Path(tempfile.mkdtemp(prefix="queuequake-trust-")), Counter[str]()
    for case in run({"workers": 2, "trials": trial_count, "cases": cases}, out=output_directory).cases:
        for history in (output_directory / case.folder).rglob("history.jsonl"):
            trial = check_trial(history)
            if trial.inconclusive_reason and has_no_violation(case.case, trial):
                verdict = "inconclusive"
            else:
                verdict = "right" if is_correct(case.case, trial) else "wrong"
            counts[verdict] += 1
            if verdict != "right":
                print(f"  {verdict}: {history}: {trial.inconclusive_reason or trial.counts}")
    return counts


def count_false_holds(trial_count: int) -> Counter[str]:
    """Run each trial as a case of its own, since one hit among a case's trials suffices."""
    cases = MISSES | {name: case for name, (case, _, _) in DEFECTS.items()}
    copies = {f"{name} {index}": case for name, case in cases.items() for index in range(trial_count)}
    output_directory, counts = Path(tempfile.mkdtemp(prefix="queuequake-trust-")), Counter[str]()
    for case in run({"cases": copies}, out=output_directory).cases:
        counts["wrong" if case.guarantee == "held" else "right"] += 1
        if case.guarantee == "held":
            print(f"  wrong: {output_directory / case.folder}: held")
    return counts


# Each with its trials for each case at SCALE 1, on the idle machine and again on the busy one.
MEASUREMENTS: dict[str, tuple[int, Callable[[int], Counter[str]]]] = {
    "safe queues": (25, partial(count_verdicts, build_safe_cases(), is_correct=has_no_violation)),
    "aimed losses": (50, partial(count_verdicts, LOSSY_CASES, is_correct=has_expected_losses)),
    "healthy properties": (25, partial(count_verdicts, PROPERTY_CASES, is_correct=has_no_violation)),
    "must not hold": (10, count_false_holds),
    "virtual clock, live jobs": (100, partial(count_verdicts, LIVE_JOB_CASES, is_correct=has_no_expiry)),
    "virtual clock, claim race": (
        200,
        partial(count_verdicts, CLAIM_RACE_CASES, is_correct=has_double_effect),
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("--only", default="", help="run the measurements whose name contains this text")
    arguments = parser.parse_args()
    if not (names := [name for name in MEASUREMENTS if arguments.only in name]):
        parser.error(f"--only {arguments.only!r} matches none of: {'; '.join(MEASUREMENTS)}")
    wrong_count = 0
    for machine in ("idle", "busy"):
        with generate_cpu_load(machine == "busy"):
            for name in names:
                trial_count, measure = MEASUREMENTS[name]
                counts = measure(max(round(trial_count * arguments.scale), 1))
                print(f"{machine}, {name}: {dict(counts)}", flush=True)
                wrong_count += counts["wrong"]
    sys.exit(bool(wrong_count))
