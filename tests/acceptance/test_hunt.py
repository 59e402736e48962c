import json
import signal
import subprocess
import time

import pytest
import yaml
from report_agreement import assert_report_agrees
from support import COMMAND, build_list_app, get_nonzero_counts, run_cli


def run_hunt(directory, scenario, *args):
    (directory / "test.yaml").write_text(yaml.safe_dump(scenario))
    return run_cli("hunt", "test.yaml", "--seed", 1, *args, cwd=directory)


def test_it_finds_a_bug_that_takes_two_faults_and_shrinks_it(tmp_path):
    run_output = run_hunt(
        tmp_path, {"queue": {"name": "planted", "bug": "rescue-acks"}}, "--only", "kill:worker"
    )
    assert run_output.exit_code == 1, run_output.output
    minimal = yaml.safe_load((run_output.output_directory / "minimal.yaml").read_text())
    assert sum(fault.get("times", 1) for fault in minimal["faults"]) == 2
    assert run_output.result["hunt"]["finding"]["attempts"] == 5
    assert_report_agrees(run_output)
    rerun = run_cli("run", run_output.output_directory / "minimal.yaml", cwd=tmp_path)
    assert rerun.exit_code == 1
    assert "lost" in get_nonzero_counts(rerun.case)


def test_with_no_finding_it_says_what_it_covered_and_what_it_left_out(tmp_path):
    slow = "producer,freeze,partition,half-open,stall"
    run_output = run_hunt(
        tmp_path, {"queue": "redis-stream"}, "--hits", 10, "--parallel", 2, "--without", slow
    )
    assert run_output.exit_code == 0, run_output.output
    summary = run_output.result["hunt"]
    assert summary["hit"] == 10
    assert any(summary["covered"].values())
    assert summary["left_out"]["kill redis"] == "appendonly is no"
    assert not any(fault == "kill redis" or fault.endswith("producer") for fault in summary["covered"])
    assert not (run_output.output_directory / "minimal.yaml").exists()
    assert_report_agrees(run_output)


def test_a_fault_that_is_left_out_by_default_is_drawn_when_named(tmp_path):
    run_output = run_hunt(
        tmp_path, {"queue": {"name": "redis-list", "attempts": 1}}, "--only", "fail:sink", "--trials", 1
    )
    assert (run_output.exit_code, run_output.case["guarantee"]) == (1, "broken"), run_output.output
    assert {(fault["do"], fault["target"]) for fault in run_output.case["faults"]} == {("fail", "sink")}


def test_a_budget_too_short_for_any_schedule_is_no_pass(tmp_path):
    run_output = run_hunt(tmp_path, {"queue": "redis-stream"}, "--budget", "1s")
    assert run_output.exit_code == 3
    assert run_output.result["reason"].endswith("raise --budget to at least 1m")


def test_an_app_that_does_not_work_is_no_pass(tmp_path):
    run_output = run_hunt(tmp_path, {"app": build_list_app(setup="exit 7"), "redis": {}})
    assert run_output.exit_code == 3
    assert "setup" in run_output.case["reason"]


def test_ctrl_c_keeps_the_failure_found_so_far(tmp_path):
    (tmp_path / "test.yaml").write_text("queue: redis-list")
    # So many confirmations that it is still running when the signal comes.
    arguments = ["hunt", "test.yaml", "--out", "out", "--trials", "5000", "--only", "kill:worker"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path) as process:
        while not (tmp_path / "out" / "minimal.yaml").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    assert result["status"] == "fail"
    assert result["hunt"]["finding"]["file"] == "minimal.yaml"
    assert yaml.safe_load((tmp_path / "out" / "minimal.yaml").read_text())["faults"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--with", "power-los"], "did you mean 'power-loss'"),
        (["--without", "all"], "no fault to draw"),
        (["--budget", "60"], "has no unit"),
    ],
)
def test_bad_input(tmp_path, args, message):
    run_output = run_hunt(tmp_path, {"queue": "redis-stream"}, *args)
    assert run_output.exit_code == 2
    assert message in run_output.output
