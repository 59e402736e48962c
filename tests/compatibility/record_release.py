"""Record the fixtures of a release: `python tests/compatibility/record_release.py CHECKOUT NAME`.

CHECKOUT is that release, with its own `.venv`. This writes NAME/runs.tar.xz and NAME/projects.tar.xz beside
this file. The release runs in /tmp/app, so that the stored runs contain no path of the checkout.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

WORKING_DIRECTORY = Path("/tmp/app")
STORED_FILE_NAMES = ("run.json", "result.json", "history.jsonl")
LIBRARIES = ("bullmq", "celery", "dramatiq", "huey", "pg-boss", "procrastinate", "river", "rq", "sidekiq")
KILL = {"do": "kill", "target": "worker", "job": 2, "at": "before-effect"}
START_AFTER_OUTAGE = {"do": "start", "target": "worker", "when": "outage.healed"}


def build_app_case(quirks, *faults, **app_keys):
    commands = {role: f"python list_app.py {role}" for role in ("worker", "producer", "inspect")}
    return {"app": commands | {"env": {"QUIRKS": quirks}} | app_keys, "faults": list(faults)}


def build_unknown_enqueue_case(side):
    fault = {"do": "kill", "target": "producer", "wire": {"match": "LPUSH", "side": side, "nth": 2}}
    return build_app_case("row-ids", fault, committed="python list_app.py committed")


ROLLBACK = {"jobs": [2, {"count": 1, "rollback": True}]}
QUEUE_CASES = {
    "pass": {"faults": [KILL | {"at": "after-effect"}], "trials": 2},
    "fail": {"queue": "redis-list", "faults": [KILL]},
    "expected-loss": {"queue": "redis-list", "faults": [KILL], "expect": {"lost": 1}},
    "inconclusive": {"faults": [{"do": "kill", "target": "worker", "wire": "NEVER"}], "recover_within": "1s"},
    "idle-kill": {"faults": [{"do": "kill", "target": "worker", "time": "1500ms", "idle": True}]},
    "idle-kill-without-hit": {"faults": [{"do": "kill", "target": "worker", "time": "1500ms"}]},
    "point": {"faults": [KILL | {"at": "after-claim"}]},
    "frozen": {"workers": 2, "faults": [KILL | {"do": "freeze", "for": "forever"}]},
    "dead-letter": {"queue": "postgres", "jobs": [2, {"count": 1, "fail": "permanent"}]},
}
APP_CASES = {
    "refs": build_app_case("requeues row-ids slow-answer", KILL),
    "unknown-enqueue-applied": build_unknown_enqueue_case("reply"),
    "unknown-enqueue-lost": build_unknown_enqueue_case("request"),
    "stranded": build_app_case("", KILL),
    "overlooked": build_app_case("overlooks-running", KILL),
    "unreadable": build_app_case("unreadable", KILL),
    "failed-inspection": build_app_case("inspect-breaks", KILL),
    "suppressed": build_app_case("one-idempotency-key"),
    "own-effects": build_app_case("own-effects", effects="python list_app.py effects"),
    "stalled": build_app_case("goes-deaf") | {"jobs": 5},
    "phantom": build_app_case("ignores-rollback") | ROLLBACK,
    "rollback-in-store": build_app_case("ignores-rollback", KILL | {"job": 3}) | ROLLBACK,
    "ruined-store": build_app_case(
        "",
        {"id": "outage", "do": "kill", "target": "redis", "when": "enqueued", "until": "corrupt.fired"},
        {"id": "corrupt", "do": "corrupt", "target": "queue", "when": "outage.fired"},
        START_AFTER_OUTAGE,
        actions={"corrupt": "echo junk > $TMPDIR/../redis/redis/dump.rdb"},
    ),
}
POWER_LOSS = [{"id": "outage", "do": "power-loss", "target": "redis", "when": "enqueued"}, START_AFTER_OUTAGE]
# For each stored run: its scenario, and its command without the scenario's path.
RUNS = {
    "run-queue": ({"queue": "redis-stream", "jobs": 3, "cases": QUEUE_CASES}, "run"),
    "run-app": ({"redis": {}, "jobs": 3, "recover_within": "2s", "cases": APP_CASES}, "run"),
    "compare": (
        {"queue": "redis-stream", "redis": {"appendonly": "yes"}, "jobs": 3, "faults": POWER_LOSS},
        "compare --vary redis.appendfsync=no,always --trials 1",
    ),
    "sweep": ({"queue": "redis-list"}, "sweep --life worker"),
    "hunt-finding": ({"queue": "redis-list"}, "hunt --only kill:worker --trials 2"),
    "hunt-no-finding": ({"queue": "redis-stream"}, "hunt --only kill:worker --budget 12s --parallel 2"),
}


def run_release(*arguments, cwd=WORKING_DIRECTORY):
    binary_directory = WORKING_DIRECTORY / "venv/bin"
    environment = {"PATH": f"{binary_directory}:/usr/bin:/bin", "HOME": os.environ["HOME"]}
    command = [binary_directory / "python", "-m", "queuequake", *arguments]
    exit_code = subprocess.run(command, cwd=cwd, env=environment).returncode
    if exit_code not in (0, 1, 3):
        sys.exit(f"queuequake {' '.join(arguments)} exited with status {exit_code}")


def write_archive(archive_path, root, paths):
    with tarfile.open(archive_path, "w:xz", dereference=True) as archive:
        for path in sorted(filter(Path.is_file, paths)):
            archive.add(path, path.relative_to(root))


def record_runs(checkout, archive_path):
    shutil.copy(checkout / "tests/apps/list_app.py", WORKING_DIRECTORY)
    for name, (scenario, command) in RUNS.items():
        (WORKING_DIRECTORY / f"{name}.yaml").write_text(json.dumps(scenario))
        run_release(*command.split(), f"{name}.yaml", "--seed", "1", "--out", f"runs/{name}")
    root = WORKING_DIRECTORY / "runs"
    write_archive(archive_path, root, [path for path in root.rglob("*") if path.name in STORED_FILE_NAMES])


def record_projects(checkout, archive_path):
    """Archive what `init` writes for each library, and the projects in examples/."""
    root = WORKING_DIRECTORY / "projects"
    for library in ("plain", *LIBRARIES):
        (root / library).mkdir(parents=True)
        run_release("init", *{library} - {"plain"}, cwd=root / library)
    for example in ("django-celery", "node-bullmq"):
        shutil.copytree(checkout / "examples" / example, root / example)
    write_archive(archive_path, root, root.rglob("*"))


def main(checkout, output_directory):
    output_directory.mkdir(exist_ok=True)
    WORKING_DIRECTORY.mkdir()
    try:
        (WORKING_DIRECTORY / "venv").symlink_to(checkout / ".venv")
        record_projects(checkout, output_directory / "projects.tar.xz")
        record_runs(checkout, output_directory / "runs.tar.xz")
    finally:
        shutil.rmtree(WORKING_DIRECTORY)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(__file__).with_name(sys.argv[2]))
