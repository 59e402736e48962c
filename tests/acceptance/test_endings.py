"""However a run ends, it leaks no resources and reports no verdict for an unfinished case."""

import json
import os
import random
import resource
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import redis
from queuequake.platform.linux import become_subreaper
from support import COMMAND, build_list_app, run_scenario


class BackgroundRun:
    """A run in a background process, with its own TMPDIR."""

    def __init__(self, directory, scenario, *args, **popen_options):
        (directory / "s.yaml").write_text(json.dumps(scenario))
        self.output_directory = directory / uuid.uuid4().hex
        self.temporary_directory = Path(tempfile.mkdtemp())
        self.temporary_directory.chmod(0o755)
        self._existing_processes = set(psutil.Process().children(recursive=True))
        self._existing_segments = list_shared_memory()
        self.process = subprocess.Popen(
            [*COMMAND, "run", "s.yaml", "--out", self.output_directory, *args],
            cwd=directory,
            env=os.environ | {"TMPDIR": str(self.temporary_directory)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **popen_options,
        )

    def list_processes(self):
        return set(psutil.Process().children(recursive=True)) - self._existing_processes

    def wait_and_list_leaks(self):
        """Wait for the launcher to close stderr, and return leaked processes, files and segments."""
        self.output = self.process.communicate(timeout=120)[0]
        _, alive = psutil.wait_procs(self.list_processes(), timeout=60)
        files = list(self.temporary_directory.iterdir())
        if not files:
            self.temporary_directory.rmdir()
        return alive + files + list_orphaned_segments(list_shared_memory() - self._existing_segments)


def list_shared_memory():
    """Return (id, creator PID) for each System V shared memory segment."""
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return {(row[1], int(row[4])) for row in rows}


def list_orphaned_segments(segments):
    """Return the `segments` that outlive their creator. Concurrent runs get 5 s to remove theirs."""
    orphans = {segment for segment in segments if not psutil.pid_exists(segment[1])}
    with suppress(TimeoutError):
        wait_until(lambda: not orphans & list_shared_memory(), 5)
    return list(orphans & list_shared_memory())


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition still false after timeout={timeout}s")
        time.sleep(0.02)


@pytest.fixture(autouse=True, scope="module")
def _adopt_orphans():
    become_subreaper()


@pytest.fixture(autouse=True)
def _interrupt_unfinished_runs():
    """A test that fails early would leave its run, with up to 256 trials."""
    earlier_children = set(psutil.Process().children())
    yield
    for child in set(psutil.Process().children()) - earlier_children:
        with suppress(psutil.NoSuchProcess):
            child.send_signal(signal.SIGINT)


def start_blocked_run(directory):
    """Start a run of two cases: one finishes, and one freezes a worker that has a daemonized child."""
    worker = f"(setsid sleep 3600 &); {build_list_app()['worker']}"
    faults = [
        {"id": "f", "do": "freeze", "target": "worker", "at": "before-effect", "for": "1h"},
        {"do": "touch", "target": "queue", "when": "f.fired"},
    ]
    # The timerfd keeps the virtual clock from skipping the freeze.
    app = build_list_app("timerfd", worker=worker, actions={"touch": f"touch {directory}/frozen"})
    cases = {"quick": {"queue": "redis-list"}, "blocked": {"app": app, "postgres": {}, "faults": faults}}
    run = BackgroundRun(directory, {"redis": {}, "cases": cases}, "--parallel", "1")
    wait_until((directory / "frozen").exists)
    return run


def test_a_finished_run_leaks_nothing(tmp_path):
    kill = {"do": "kill", "target": "postgres", "at": "before-effect"}
    run = BackgroundRun(tmp_path, {"queue": "outbox", "faults": [kill]})
    assert (run.wait_and_list_leaks(), run.process.returncode) == ([], 0), run.output


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_finished_cases(tmp_path, signal_number):
    run = start_blocked_run(tmp_path)
    os.killpg(run.process.pid, signal_number)
    assert (run.wait_and_list_leaks(), run.process.returncode) == ([], 130)
    cases = json.loads((run.output_directory / "result.json").read_text())["cases"]
    assert [case["status"] for case in cases] == ["pass", "inconclusive"]
    assert "Traceback" not in run.output


def test_idle_trials_run_concurrently_and_can_be_interrupted(tmp_path):
    (started := tmp_path / "started").mkdir()
    expected_count = os.process_cpu_count() + 2
    app = build_list_app(setup=f"mktemp -p {started}; sleep 3600")
    run = BackgroundRun(
        tmp_path, {"redis": {}, "app": app, "clock": "real", "trials": 256}, "--parallel", "256"
    )
    wait_until(lambda: len(list(started.iterdir())) >= expected_count)
    run.process.send_signal(signal.SIGINT)
    assert (run.wait_and_list_leaks(), run.process.returncode) == ([], 130)
    assert "Traceback" not in run.output


@pytest.mark.parametrize("depth", [0, 1, 2, 3], ids=["command", "launcher", "supervisor", "trial"])
def test_a_killed_harness_leaks_nothing(tmp_path, depth):
    run = start_blocked_run(tmp_path)
    target = psutil.Process(run.process.pid)
    for _ in range(depth):
        (target,) = target.children()
    target.kill()
    assert run.wait_and_list_leaks() == []
    assert run.process.returncode == (3 if depth else -signal.SIGKILL)
    assert "Traceback" not in run.output


@pytest.mark.soak
def test_a_harness_killed_at_100_random_times_leaks_nothing(tmp_path):
    power_loss = {"do": "power-loss", "target": "postgres", "at": "after-effect", "job": 10}
    scenario = {"queue": "outbox", "trials": 6, "faults": [power_loss]}
    rng = random.Random(1)
    for _ in range(100):
        run = BackgroundRun(tmp_path, scenario)
        time.sleep(rng.uniform(0, 2))
        run.process.kill()
        assert run.wait_and_list_leaks() == []


@pytest.mark.parametrize(
    ("limit", "amount"),
    [(resource.RLIMIT_NOFILE, 12), (resource.RLIMIT_NOFILE, 30), (resource.RLIMIT_FSIZE, 20_000)],
)
def test_an_exceeded_resource_limit_gives_no_verdict(tmp_path, limit, amount):
    scenario = {"queue": "redis-stream", "jobs": 500, "workers": 8}
    run = BackgroundRun(tmp_path, scenario, preexec_fn=lambda: resource.setrlimit(limit, (amount, amount)))
    assert (run.wait_and_list_leaks(), run.process.returncode) == ([], 3), run.output
    assert "Traceback" not in run.output
    assert "open file" in run.output or "File too large" in run.output


def test_hold_keeps_the_store_of_a_failed_trial_running(tmp_path):
    kill = {"do": "kill", "target": "worker", "at": "before-effect"}
    run = BackgroundRun(
        tmp_path, {"redis": {}, "app": build_list_app(), "recover_within": "1s", "faults": [kill]}, "--hold"
    )
    url = next(line.strip().partition("=")[2] for line in run.process.stdout if line.startswith("REDIS_URL="))
    assert any(key.endswith(b"-000001") for key in redis.Redis.from_url(url).lrange("running", 0, -1))
    run.process.send_signal(signal.SIGINT)
    assert (run.wait_and_list_leaks(), run.process.returncode) == ([], 1)


def test_excessive_app_output_is_truncated(tmp_path):
    worker = f"head -c 50000000 /dev/zero; {build_list_app()['worker']}"
    run = run_scenario(tmp_path, {"redis": {}, "app": build_list_app(worker=worker)})
    assert run.exit_code == 0
    assert sum(path.stat().st_size for path in run.output_directory.rglob("*")) < 6 << 20


def test_out_never_overwrites(tmp_path):
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing" / "result.json").write_text("existing")
    run = run_scenario(tmp_path, "queue: redis-list", "--out", "existing")
    assert (run.exit_code, (tmp_path / "existing" / "result.json").read_text()) == (2, "existing")


def test_a_name_cannot_escape_the_output_directory(tmp_path):
    run = run_scenario(tmp_path, {"name": "../../..", "queue": "redis-list", "cases": {"/x": {}, "x/": {}}})
    assert run.exit_code == 0
    assert len(list(run.output_directory.rglob("history.jsonl"))) == 2
