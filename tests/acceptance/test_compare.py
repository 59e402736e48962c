"""`queuequake compare`, on real servers."""

import re

import pytest
import yaml
from evidence_cases import make_pop_case
from report_agreement import assert_report_agrees
from support import run_cli

BACKLOG = [
    {"id": "cut", "do": "power-loss", "target": "redis", "when": "enqueued"},
    {"do": "start", "target": "worker", "when": "cut.healed"},
]


def run_compare(directory, scenario, *args, **keywords):
    (directory / "test.quake.yaml").write_text(yaml.safe_dump(scenario))
    return run_cli("compare", "test.quake.yaml", *args, cwd=directory, **keywords)


def get_lost_counts(run_output):
    return {name: case["counts"]["lost"] for name, case in run_output.cases.items() if "(cost)" not in name}


def get_table_order(run_output, values):
    return re.findall(rf"^({'|'.join(values)}) ", run_output.output, re.MULTILINE)


def test_it_ranks_appendfsync_by_loss(tmp_path):
    run_output = run_cli(
        "compare", "redis-random-cut", "--vary", "redis.appendfsync=no,always,everysec", cwd=tmp_path
    )
    assert run_output.exit_code == 0, run_output.output
    no, always, everysec = get_lost_counts(run_output).values()
    assert 0 == always < everysec < no
    assert get_table_order(run_output, ["no", "always", "everysec"]) == ["always", "everysec", "no"]
    assert "53%" in run_output.output
    assert "safe" not in run_output.output
    cost = run_output.cases["redis.appendfsync=always (cost)"]
    assert cost["faults"] == []
    assert cost["metrics"]["enqueue_p50"] > 0
    assert_report_agrees(run_output)


def test_it_ranks_synchronous_commit_by_loss(tmp_path):
    vary = ["--vary", "postgres.synchronous_commit=off,on", "--case", "synchronous-commit-off"]
    run_output = run_cli("compare", "postgres-power-cut", *vary, "--trials", 1, cwd=tmp_path)
    assert run_output.exit_code == 0, run_output.output
    off, on = get_lost_counts(run_output).values()
    assert 0 == on < off


def test_it_takes_an_app_and_measures_its_cost_on_the_real_clock(tmp_path):
    scenario = make_pop_case("", *BACKLOG, redis={"appendonly": "yes"}, jobs=10)
    run_output = run_compare(tmp_path, scenario, "--vary", "redis.appendfsync=always,no", "--trials", 1)
    assert run_output.exit_code == 0, run_output.output
    assert list(get_lost_counts(run_output).values()) == [0, 10]
    clocks = {("(cost)" in name, case["clock"]["mode"]) for name, case in run_output.cases.items()}
    assert clocks == {(False, "virtual"), (True, "real")}


def test_it_warns_where_fsync_is_free(tmp_path):
    scenario = {"queue": "redis-list", "redis": {"appendonly": "yes"}, "faults": BACKLOG, "trials": 1}
    run_output = run_compare(
        tmp_path, scenario, "--vary", "redis.appendfsync=always", env={"TMPDIR": "/dev/shm"}
    )
    assert run_output.exit_code == 0, run_output.output
    assert "fsync costs nothing on tmpfs" in run_output.output


def test_a_row_that_was_not_measured_is_exit_3(tmp_path):
    never = {"do": "kill", "target": "worker", "wire": "NO-SUCH-COMMAND"}
    run_output = run_compare(
        tmp_path, {"queue": "redis-list", "faults": [never], "trials": 1}, "--vary", "workers=1"
    )
    assert run_output.exit_code == 3, run_output.output
    assert "not measured" in run_output.output


@pytest.mark.parametrize(
    ("scenario", "vary", "message"),
    [
        ("redis-random-cut", "wrokers=1,2", "did you mean 'workers'"),
        ("redis-random-cut", "redis.appendfsyn=always", "appendfsyn"),
        ("postgres-random-cut", "postgres.synchronous_comit=on", "synchronous_comit"),
        ("durability", "workers=1,2", "one scenario"),
    ],
)
def test_bad_input_is_exit_2(tmp_path, scenario, vary, message):
    run_output = run_cli("compare", scenario, "--vary", vary, "--trials", 1, cwd=tmp_path)
    assert run_output.exit_code == 2, run_output.output
    assert message in run_output.output
    assert "Traceback" not in run_output.output
