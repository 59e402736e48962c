"""The same scenario through the command line, Python and pytest."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from xml.etree import ElementTree

import pytest
import queuequake
from support import COMMAND, run_cli, run_scenario

SCENARIO = """\
name: kills
faults: [{do: kill, target: worker, at: before-effect, job: 5}]
cases:
  list: {queue: redis-list}
  stream: {queue: redis-stream, remedies: list}
  unproven: {queue: redis-stream, faults: [{do: kill, target: worker, wire: nonesuch}]}
"""


def get_statuses(result):
    return {case["case"]: case["status"] for case in result["cases"]}


EXPECTED = {"list": "fail", "stream": "pass", "unproven": "inconclusive"}


def test_core_passes(tmp_path):
    completed = run_cli("run", cwd=tmp_path)
    assert completed.exit_code == 0, completed.output
    assert {case["guarantee"] for case in completed.result["cases"]} == {"held", "broken"}


def test_the_printed_command_repeats_a_failure(tmp_path):
    completed = run_scenario(tmp_path, SCENARIO, "--set", "jobs=7", "--trials", 2)
    assert (completed.exit_code, get_statuses(completed.result)) == (1, EXPECTED)
    command = next(line for line in completed.output.splitlines() if "run it again" in line).split(": ", 1)[1]
    repeated = run_cli(*shlex.split(command)[1:], cwd=tmp_path)
    assert (repeated.case["case"], repeated.case["jobs"], repeated.case["counts"]["lost"]) == ("list", 14, 2)
    assert repeated.result["seed"] == completed.result["seed"]


@pytest.mark.parametrize(("case", "code"), [("unproven", 3), ("nonesuch", 2)])
def test_exit_status(tmp_path, case, code):
    assert run_scenario(tmp_path, SCENARIO, "--case", case).exit_code == code


@pytest.mark.parametrize(
    ("setting", "quoted"),
    [("redis.appendfsync=sometimes", "everysec"), ("postgres.synchronous_commit=maybe", '"maybe"')],
)
def test_a_server_that_rejects_a_setting_is_quoted(tmp_path, setting, quoted):
    completed = run_scenario(tmp_path, "queue: outbox", "--set", setting)
    assert completed.exit_code == 2
    assert quoted in completed.output
    assert "Traceback" not in completed.output


def test_a_fault_that_the_store_does_not_support_is_bad_input(tmp_path):
    scenario = "queue: postgres\nfaults:\n- {do: fill-memory, target: postgres, time: 1s}"
    completed = run_scenario(tmp_path, scenario)
    assert completed.exit_code == 2
    assert "test.quake.yaml:3: `do: fill-memory` is not supported on postgres" in completed.output
    assert not any(completed.output_directory.iterdir())


@pytest.mark.parametrize("options", [(), ("-v",), ("--verbose",)], ids=str)
def test_only_verbose_logs_to_stderr_why_a_trial_ended(tmp_path, options):
    (tmp_path / "idle.quake.yaml").write_text("queue: redis-stream")
    command = [*COMMAND, "run", "idle.quake.yaml", *options]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    log_pattern = r"(?m)^idle / default, trial 1, [0-9.]+s: the wait ended: clean"
    assert bool(re.search(log_pattern, completed.stderr)) == bool(options), completed.stderr
    assert not re.search(log_pattern, completed.stdout)


@pytest.mark.parametrize(("options", "has_progress_bar"), [((), True), (("-v",), False)], ids=str)
def test_verbose_replaces_the_progress_bar_on_a_terminal(tmp_path, options, has_progress_bar):
    (tmp_path / "idle.quake.yaml").write_text("queue: redis-stream")
    parent_fd, child_fd = os.openpty()
    command, environment = [*COMMAND, "run", "idle.quake.yaml", *options], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=child_fd) as process:
        os.close(child_fd)
        output = b""
        # Reading raises EIO once every process has closed the terminal.
        with os.fdopen(parent_fd, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
    assert process.returncode == 0
    assert (b"\x1b[" in output, b"the wait ended" in output) == (has_progress_bar, not has_progress_bar)


def test_shards_merge_into_the_whole(tmp_path):
    shards = [run_scenario(tmp_path, SCENARIO, "--shard", f"{n}/3").output_directory for n in (1, 2, 3)]
    assert get_statuses(run_cli("report", *shards, cwd=tmp_path).result) == EXPECTED


def test_list_and_setup(tmp_path):
    listed = json.loads(run_cli("list", "--json", cwd=tmp_path).output)
    assert {tuple(row) for row in listed} == {("name", "group", "about", "claims")}
    completed = run_cli("setup", cwd=tmp_path)
    assert completed.exit_code == 0
    assert all(row["name"] in completed.output for row in listed if row["group"] == "core")


def test_python(tmp_path):
    scenario = {"queue": "redis-list", "faults": [{"do": "kill", "target": "worker", "at": "before-effect"}]}
    result = queuequake.run(scenario, seed=7, overrides={"redis.appendonly": True, "jobs": 3}, out=tmp_path)
    (case,) = result.cases
    assert (result.status, result.seed, case.guarantee, case.jobs) == ("fail", 7, "broken", 3)
    assert json.loads((tmp_path / "result.json").read_text())["cases"][0]["counts"]["lost"] == 1
    assert run_cli(*shlex.split(case.repeat)[1:], cwd=tmp_path).case["jobs"] == 3
    with pytest.raises(queuequake.BadInput, match="'workers'"):
        queuequake.run(scenario, overrides={"wokers": 2})


def test_effect_does_nothing_outside_a_trial_and_imports_nothing():
    code = "import sys, queuequake; queuequake.effect('k'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in modules if "queuequake" in name} == {"queuequake", "queuequake.client"}


def run_pytest(directory, *args):
    (directory / "kills.quake.yaml").write_text(SCENARIO)
    command = [sys.executable, "-m", "pytest", "--quake-out=out", "--junitxml=junit.xml", *args]
    completed = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    tests = ElementTree.parse(directory / "junit.xml").iter("testcase")
    return completed, {test.get("name"): test.find("failure") is None for test in tests}


@pytest.mark.parametrize("args", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_pytest_has_a_test_for_each_case_and_one_report(tmp_path, args):
    completed, passed = run_pytest(tmp_path, *args)
    assert passed == {"list": False, "stream": True, "unproven": False}
    assert "never seen again" in completed.stdout
    assert "queuequake run kills.quake.yaml --case list" in completed.stdout
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    assert (get_statuses(result), len(result["cases"])) == (EXPECTED, 3)


@pytest.mark.parametrize(
    ("args", "expected"), [(("-k", "stream"), {"stream": True}), (("-x",), {"list": False})]
)
def test_pytest_selects_and_stops(tmp_path, args, expected):
    assert run_pytest(tmp_path, *args)[1] == expected
    assert "unproven" not in get_statuses(json.loads((tmp_path / "out" / "result.json").read_text()))


def test_pytest_names_a_mistake_without_a_traceback(tmp_path):
    completed, _ = run_pytest(tmp_path, "--quake-set", "wokers=2")
    assert completed.returncode == pytest.ExitCode.INTERRUPTED
    assert "did you mean 'workers'" in completed.stdout
    assert "BadInput" not in completed.stdout


def test_an_unrelated_pytest_run_loads_only_the_hooks(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test(): assert sum(name.startswith('queuequake') for name in sys.modules) == 4"
    )
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path).returncode == 0
    assert not (tmp_path / "reports").exists()


def test_help_does_not_import_the_engine():
    code = (
        "import sys; from queuequake.cli import command_group; "
        "command_group(['--help'], standalone_mode=False)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True)
    assert not {"asyncio", "logging", "queuequake.faults", "queuequake.stores"} & set(loaded.split())
