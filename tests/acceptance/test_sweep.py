import shlex
import sys

import pytest
import yaml
from report_agreement import assert_report_agrees
from support import ROOT, build_list_app, get_nonzero_counts, run_cli

# It sends one more request after an effect, but only in the sweep's baseline trial.
BASELINE_ONLY_REQUEST_APP = """
import glob, list_app
effect, watching = list_app.effect, not glob.glob(__file__.replace("app.py", "run-*/cases/*"))
list_app.effect = lambda name: (effect(name), watching and list_app.store.incr("late"))
list_app.run_worker()
"""


def run_sweep(directory, scenario, *args):
    (directory / "test.yaml").write_text(yaml.safe_dump(scenario))
    return run_cli("sweep", "test.yaml", *args, cwd=directory)


def make_planted_scenario(bug):
    return {"queue": {"name": "planted", "bug": bug}}


def get_unsafe_steps(run_output):
    """The first word of each request at which the guarantee broke, and how."""
    broken = (case["swept"] for case in run_output.result["cases"] if case["guarantee"] == "broken")
    return {(step["request"].split()[0], step["failure"]) for step in broken}


def test_it_finds_the_window_between_two_commands_and_writes_it_out(tmp_path):
    ignored_keys = {"faults": [{"do": "kill", "target": "redis", "time": "0s"}], "expect": {"lost": "any"}}
    run_output = run_sweep(tmp_path, make_planted_scenario("pop-then-push") | ignored_keys)
    assert run_output.exit_code == 1, run_output.output
    assert get_unsafe_steps(run_output) == {
        ("BRPOP", "killed before the reply"),
        ("BRPOP", "reply dropped"),
        ("LPUSH", "killed before the request"),
    }
    assert {case["guarantee"] for case in run_output.result["cases"]} == {"held", "broken"}
    assert len(list((run_output.output_directory / "unsafe").iterdir())) == 3
    assert_report_agrees(run_output)
    rerun = run_cli(
        *shlex.split(run_output.cases["worker step 2: killed before the request"]["repeat"])[1:], cwd=tmp_path
    )
    assert (rerun.exit_code, get_nonzero_counts(rerun.case)) == (1, {"lost": 1})


def test_a_safe_queue_holds_at_every_step(tmp_path):
    run_output = run_sweep(tmp_path, {"queue": "postgres"}, "--seed", 5, "--pause", "310ms")
    assert run_output.exit_code == 0, run_output.output
    assert run_output.result["cases"][0]["repeat"].endswith(" --pause=310ms --seed 5")
    requests = [case["swept"]["request"] for case in run_output.result["cases"]]
    assert "'running'" in requests[0]
    assert any("'done'" in request for request in requests)


@pytest.mark.parametrize(
    ("bug", "lifecycle", "step"),
    [
        ("ok-before-commit", "producer", ("COMMIT", "killed before the request")),
        ("mark-first", "relay", ("XADD", "killed before the request")),
        ("retry-acks-first", "retry", ("INSERT", "killed before the request")),
    ],
)
def test_the_other_lifecycles(tmp_path, bug, lifecycle, step):
    run_output = run_sweep(tmp_path, make_planted_scenario(bug), "--life", lifecycle)
    assert step in get_unsafe_steps(run_output), run_output.output


def test_the_file_for_an_app_runs_from_any_directory(tmp_path):
    app = build_list_app(lease="200ms", cwd="apps", env={"QUIRKS": "", "POLL_INTERVAL": "0.1"})
    (tmp_path / "apps").symlink_to(ROOT / "tests" / "apps")
    run_output = run_sweep(tmp_path, {"app": app, "redis": {}})
    assert ("BLMOVE", "killed before the reply") in get_unsafe_steps(run_output), run_output.output
    file = (
        run_output.output_directory
        / run_output.cases["worker step 1: killed before the reply"]["swept"]["file"]
    )
    assert get_nonzero_counts(run_cli("run", file, cwd=run_output.output_directory).case) == {"stranded": 1}


def test_a_queue_that_fails_with_no_fault_is_reported_as_that(tmp_path):
    run_output = run_sweep(tmp_path, {"queue": {"name": "redis-stream", "attempts": 1}}, "--life", "retry")
    assert (run_output.exit_code, get_nonzero_counts(run_output.case)) == (1, {"dead": 3})
    assert "no fault" in run_output.case["case"]


def test_a_request_that_only_the_baseline_jobs_had_is_named_and_not_counted_as_held(tmp_path):
    (tmp_path / "app.py").write_text(BASELINE_ONLY_REQUEST_APP)
    app = build_list_app(lease="200ms", worker=f"{sys.executable} {tmp_path / 'app.py'}")
    app["env"] = {"QUIRKS": "requeues", "PYTHONPATH": app["cwd"], "POLL_INTERVAL": "0.1"}
    run_output = run_sweep(tmp_path, {"app": app, "redis": {}})
    assert run_output.exit_code == 0, run_output.output
    assert not any(case["swept"]["request"] == "INCRBY late" for case in run_output.result["cases"])
    assert sum("INCRBY late" in note for note in run_output.result["notes"]) == 3
    assert_report_agrees(run_output)


def test_no_steps_is_inconclusive(tmp_path):
    run_output = run_sweep(
        tmp_path, {"app": build_list_app(relay="sleep 600"), "redis": {}}, "--life", "relay"
    )
    assert run_output.exit_code == 3
    assert "no steps" in run_output.result["reason"]
    assert_report_agrees(run_output)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["redis-restart", "--life", "relay"], "has no relay"),
        (["core"], "name one of"),
        (["redis-restart", "--pause", "5"], "has no unit"),
    ],
)
def test_bad_input(tmp_path, args, message):
    run_output = run_cli("sweep", *args, cwd=tmp_path)
    assert run_output.exit_code == 2
    assert message in run_output.output


@pytest.mark.soak
def test_celery_with_late_acks_loses_a_job_between_its_pop_and_its_write(tmp_path):
    run_output = run_cli("sweep", "celery", "--case", "safest-kill-before", cwd=tmp_path, timeout=1800)
    cells = [case["swept"] for case in run_output.result["cases"] if case["counts"]["lost"]]
    lost = [each for cell in cells for each in (cell, *cell.get("equivalents", []))]
    assert {(cell["request"][:19], cell["failure"]) for cell in lost} == {
        ("BRPOP celery", "killed before the reply"),
        ("BRPOP celery", "reply dropped"),
        ("MULTI; ZADD unacked", "killed before the request"),
    }


@pytest.mark.soak
def test_bullmq_holds_at_every_step(tmp_path):
    run_output = run_cli("sweep", "bullmq", "--case", "safest-kill-before", cwd=tmp_path)
    assert run_output.exit_code == 0, run_output.output
