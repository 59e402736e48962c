"""`queuequake report`, on the histories of real runs."""

import re
import shutil

import pytest
from report_agreement import assert_report_agrees
from support import run_cli, run_scenario

SECRET = "hunter2-very-secret"
SCENARIO = """
name: ../../escape <b>
queue: redis-list
jobs: 5
cases:
  /tmp/calm: {}
  lossy: {faults: [{do: kill, target: worker, at: before-effect}], expect: {lost: 1}}
  twice: {queue: redis-stream, faults: [{do: kill, target: worker, at: after-effect}]}
"""


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shards")
    return [run_scenario(directory, SCENARIO, "--seed", 1, "--shard", f"{index}/3") for index in (1, 2, 3)]


def get_verdicts(run_output):
    return {
        name: (case["status"], case["guarantee"], case["counts"]["lost"])
        for name, case in run_output.cases.items()
    }


def test_checking_again_gives_the_same_result(tmp_path, shards):
    rerun = run_cli("report", *(shard.output_directory for shard in shards), cwd=tmp_path)
    for shard in shards:
        case = rerun.cases[shard.case["case"]]
        assert case | {"folder": ""} == shard.case | {"folder": ""}
        assert (rerun.output_directory / case["folder"] / "1/history.jsonl").exists()


def test_three_shards_merged_give_the_verdicts_of_one_run(tmp_path, shards):
    merged = run_cli("report", *(shard.output_directory for shard in shards), cwd=tmp_path)
    complete = run_scenario(tmp_path, SCENARIO, "--seed", 1)
    assert (merged.exit_code, len(merged.cases)) == (0, 3)
    assert get_verdicts(merged) == get_verdicts(complete)
    assert_report_agrees(complete)
    assert len(list(complete.output_directory.rglob("history.jsonl"))) == 3


def test_a_missing_shard_and_a_run_given_twice_are_reported(tmp_path, shards):
    merged = run_cli(
        "report",
        shards[0].output_directory,
        shards[0].output_directory,
        shards[2].output_directory,
        cwd=tmp_path,
    )
    assert (merged.exit_code, len(merged.result["cases"])) == (3, 2)
    assert "shard 2/3 is missing" in merged.output
    assert "given twice" in merged.output


@pytest.mark.parametrize(
    ("corrupt", "code", "message"),
    [
        (lambda text: text[:-30], 3, "truncated"),
        (lambda text: re.sub(r'"format":\d+', '"format":99', text), 2, "has format 99"),
    ],
)
def test_a_history_that_cannot_be_checked_never_passes(tmp_path, shards, corrupt, code, message):
    copy = shutil.copytree(shards[0].output_directory, tmp_path / "copy")
    [history] = copy.rglob("history.jsonl")
    history.write_text(corrupt(history.read_text()))
    run_output = run_cli("report", copy, shards[1].output_directory, shards[2].output_directory, cwd=tmp_path)
    assert (run_output.exit_code, message in run_output.output, "Traceback" in run_output.output) == (
        code,
        True,
        False,
    )


def test_an_earlier_run_is_not_overwritten(tmp_path, shards):
    before = (shards[0].output_directory / "result.json").read_bytes()
    assert (
        run_cli(
            "report", shards[1].output_directory, "--out", shards[0].output_directory, cwd=tmp_path
        ).exit_code
        == 2
    )
    assert (shards[0].output_directory / "result.json").read_bytes() == before


def test_no_secret_of_the_environment_reaches_a_report(tmp_path):
    app = {"setup": "echo token is $API_TOKEN; exit 1", "worker": "cat", "producer": "cat", "inspect": "true"}
    run_output = run_scenario(tmp_path, {"app": app, "redis": {}}, env={"API_TOKEN": SECRET})
    reports = [
        run_output.output,
        *(path.read_text() for path in run_output.output_directory.iterdir() if path.is_file()),
    ]
    assert "token is ***" in (run_output.output_directory / "report.html").read_text()
    assert [text for text in reports if SECRET in text] == []
