"""The starters and documented examples of commit 8775a0f still run. The files in 8775a0f/ are frozen."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml
from queuequake.plan.selection import plan_run
from queuequake.platform.environments import install_requirements
from queuequake.scenario.model import Requires
from support import get_nonzero_counts, run_cli, run_scenario

RELEASE_DIRECTORY = Path(__file__).parent / "8775a0f"
LIBRARIES = ("bullmq", "celery", "dramatiq", "huey", "pg-boss", "procrastinate", "river", "rq", "sidekiq")
KILL = {"do": "kill", "target": "worker", "at": "before-effect"}


def extract_project(name, directory):
    with tarfile.open(RELEASE_DIRECTORY / "projects.tar.xz") as archive:
        archive.extractall(directory)
    return directory / name


def install_queues(directory, source_name, **entry_points):
    """Register `entry_points` as queues, and return the environment in which they are importable."""
    (RELEASE_DIRECTORY / source_name / "my_queue").copy_into(directory)
    metadata_directory = directory / "mine-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: mine\nVersion: 1\n")
    lines = ["[queuequake.queues]", *(f"{name} = {module}:QUEUE" for name, module in entry_points.items())]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
    return {"PYTHONPATH": str(directory)}


def test_the_documented_scenarios_pass(tmp_path):
    paths = sorted(RELEASE_DIRECTORY.glob("scenarios/*.yaml"))
    run = run_cli("run", *paths, cwd=tmp_path)
    assert run.exit_code == 0, run.output
    assert len({case["scenario"] for case in run.result["cases"]}) == len(paths) == 7


@pytest.mark.parametrize(
    ("name", "queue"),
    [
        ("docker-1", "outbox"),
        ("durability-1", None),
        ("presets-1", None),
        ("presets-2", "redis-stream"),
        ("protocol-1", None),
        ("servers-1", "outbox"),
        ("servers-2", "outbox"),
        ("servers-3", "redis-stream"),
    ],
)
def test_a_documented_fragment_is_valid(tmp_path, name, queue):
    path = tmp_path / "fragment.yaml"
    text = (RELEASE_DIRECTORY / "fragments" / f"{name}.yaml").read_text()
    path.write_text(f"queue: {queue}\n{text}" if queue else text)
    cases, _ = plan_run([str(path)], [], runtime="docker" if name == "docker-1" else "process")
    assert len(cases) == 1


def test_the_documented_queue_runs(tmp_path):
    environment = install_queues(tmp_path, "queue", mine="my_queue")
    scenario = {"queue": {"name": "mine", "lease": "250ms"}, "jobs": 3, "faults": [KILL]}
    run = run_scenario(tmp_path, scenario, env=environment)
    assert (run.exit_code, get_nonzero_counts(run.case)) == (1, {"once": 2, "lost": 1}), run.output


def test_the_documented_variant_api_is_called(tmp_path):
    queues = {"mine": "my_queue", "steps": "my_queue.all_steps", "scripted": "my_queue.scripted"}
    environment = install_queues(tmp_path, "variant", **queues)
    calls_directory = tmp_path / "calls"
    calls_directory.mkdir()
    batches = [{"count": 1, "work": "300ms"}, {"count": 1, "fail": 1}, {"count": 1, "fail": "permanent"}]
    cases = {
        "ack-first": {"queue": "mine", "faults": [KILL], "expect": {"lost": 1}},
        "steps": {"queue": "steps", "jobs": batches, "expect": {"dead": 1}},
        "scripted": {"queue": "scripted"},
    }
    environment["CALLS_DIRECTORY"] = str(calls_directory)
    run = run_scenario(tmp_path, {"jobs": 3, "cases": cases}, env=environment)
    assert run.exit_code == 0, run.output
    assert {path.name for path in calls_directory.iterdir()} == {
        *("enqueue", "sweep", "claim", "work", "perform", "ack", "retry", "bury", "heartbeat", "wake"),
        "unfinished",
    }


def test_the_documented_python_api_runs(tmp_path):
    subprocess.run([sys.executable, RELEASE_DIRECTORY / "python_api.py"], cwd=tmp_path, check=True)


def test_the_documented_pytest_options_are_accepted(tmp_path):
    (RELEASE_DIRECTORY / "scenarios/readme-1.yaml").copy(tmp_path / "readme.quake.yaml")
    options = "-m queuequake --quake-out out --quake-seed 7 --quake-set jobs=12 --quake-parallel 1"
    command = [sys.executable, "-m", "pytest", *options.split(), "--quake-runtime", "process"]
    subprocess.run(command, cwd=tmp_path, check=True)
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["seed"], get_nonzero_counts(result["cases"][0])) == (7, {"once": 11, "lost": 1})


@pytest.mark.parametrize(
    "library", ["plain", *(pytest.param(name, marks=pytest.mark.soak) for name in LIBRARIES)]
)
def test_a_starter_passes(tmp_path, library):
    project = extract_project(library, tmp_path)
    run = run_cli("run", f"{library}.quake.yaml", cwd=project, timeout=900)
    assert run.exit_code == 0, run.output
    assert set(run.cases) == set(yaml.safe_load((project / f"{library}.quake.yaml").read_text())["cases"])


@pytest.mark.soak
def test_the_tutorials_celery_project_passes(tmp_path):
    project = extract_project("django-celery", tmp_path)
    environment = install_requirements(Requires(pip=(project / "requirements.txt").read_text().split()))
    run = run_cli("run", "shop.quake.yaml", cwd=project, env=environment, timeout=900)
    assert run.exit_code == 0, run.output


@pytest.mark.soak
def test_the_tutorials_node_project_passes(tmp_path):
    project = extract_project("node-bullmq", tmp_path)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=project, check=True)
    run = run_cli("run", "billing.quake.yaml", cwd=project, timeout=900)
    assert run.exit_code == 0, run.output
