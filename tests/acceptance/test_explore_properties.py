"""A sweep and a hunt find the planted bugs that break a property, and none in the correct variants."""

import pytest
import yaml
from support import run_cli

SCHEDULE = {"jobs": 0, "periodic": {"every": "1s", "for": "4s"}}
GROUP = {"jobs": [{"count": 2, "group": "a"}], "expect": {"out_of_order": 0}}
UNIQUE = {"jobs": [{"count": 1, "unique": "a"}]}
DELAY = {"jobs": [{"count": 1, "delay": "3s"}], "expect": {"early": 0}}
# Each bug, with the options of the correct queue, the scenario's keys, the lifecycle and the broken count.
BUGS = {
    "advance-first": ({"every": "1s"}, SCHEDULE, "producer", "ticks_missed"),
    "rescue-unblocks": ({"ordered": "on"}, GROUP, "worker", "out_of_order"),
    "unlock-after-ack": ({"unique": "on"}, UNIQUE, "worker", "lost"),
    "rescue-resets-delays": ({}, DELAY, "worker", "early"),
}


def run_command(directory, command, scenario, *args):
    (directory / "test.quake.yaml").write_text(yaml.safe_dump(scenario))
    return run_cli(command, "test.quake.yaml", *args, cwd=directory)


@pytest.mark.parametrize(
    "bug", [pytest.param(bug, marks=() if bug == "rescue-unblocks" else pytest.mark.soak) for bug in BUGS]
)
def test_a_sweep_finds_the_bug_and_writes_a_file_that_reproduces_it(tmp_path, bug):
    _, keys, lifecycle, count_name = BUGS[bug]
    sweep = run_command(
        tmp_path, "sweep", {"queue": {"name": "planted", "bug": bug}} | keys, "--life", lifecycle
    )
    unsafe = [case for case in sweep.result["cases"] if case["status"] == "fail"]
    assert {name for case in unsafe for name in case["missed"]} == {count_name}, sweep.output
    rerun = run_cli("run", sweep.output_directory / unsafe[0]["swept"]["file"], cwd=tmp_path)
    assert rerun.case["missed"] == [count_name], rerun.output


@pytest.mark.soak
@pytest.mark.parametrize("bug", BUGS)
def test_a_sweep_passes_the_correct_variant(tmp_path, bug):
    options, keys, lifecycle, _ = BUGS[bug]
    sweep = run_command(
        tmp_path, "sweep", {"queue": {"name": "postgres", **options}} | keys, "--life", lifecycle
    )
    assert sweep.exit_code == 0, sweep.output


@pytest.mark.soak
def test_a_hunt_finds_a_reordering(tmp_path):
    scenario = {"queue": {"name": "planted", "bug": "rescue-unblocks"}} | GROUP
    hunt = run_command(tmp_path, "hunt", scenario, "--only", "kill:worker", "--seed", "1", "--budget", "2m")
    assert hunt.case["missed"] == ["out_of_order"], hunt.output
