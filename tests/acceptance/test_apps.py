"""Verdicts for an `app:` that uses the plain protocol."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from queuequake.platform.cache import ensure_conda_prefix
from support import build_list_app, get_nonzero_counts, run_scenario

KILL = {"do": "kill", "target": "worker", "job": 3}
KILL_BEFORE_EFFECT, KILL_AFTER_EFFECT = KILL | {"at": "before-effect"}, KILL | {"at": "after-effect"}
EFFECTS_COMMAND = f"{sys.executable} list_app.py effects"
COMMITTED_COMMAND = f"{sys.executable} list_app.py committed"
VENV_PATH_ENV = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def build_case(quirks="", *faults, app=None, **overrides):
    return {"app": build_list_app(quirks, **app or {}), "faults": list(faults)} | overrides


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rolled_back = [4, {"count": 1, "rollback": True}]
    cases = {
        "correct": build_case("requeues", KILL_AFTER_EFFECT),
        "plain sink": build_case("requeues", KILL_AFTER_EFFECT, sink="plain"),
        "stranded": build_case("", KILL_BEFORE_EFFECT),
        "leftover": build_case("", KILL_AFTER_EFFECT),
        "omitted by inspect": build_case("omits-running", KILL_BEFORE_EFFECT),
        "unreadable": build_case("unreadable", KILL_BEFORE_EFFECT),
        "uninspected": build_case("inspect-breaks", KILL_BEFORE_EFFECT),
        "row ids": build_case("requeues row-ids slow-answer", KILL_BEFORE_EFFECT),
        "row ids stranded": build_case("row-ids", KILL_BEFORE_EFFECT),
        "enqueue": build_case(
            "requeues row-ids", KILL_AFTER_EFFECT, app={"producer": None, "enqueue": "list_app:send"}
        ),
        "own effects": build_case(
            "requeues own-effects", KILL_AFTER_EFFECT, app={"effects": EFFECTS_COMMAND}
        ),
        "own effects doubled": build_case(
            "requeues own-effects",
            {"do": "kill", "target": "worker", "wire": {"match": "LREM", "nth": 3}},
            app={"effects": EFFECTS_COMMAND},
        ),
        "id never reported": build_case(
            "row-ids",
            {"do": "kill", "target": "producer", "wire": {"match": "LPUSH", "side": "reply", "nth": 3}},
            app={"committed": COMMITTED_COMMAND},
        ),
        "committed, never pushed": build_case(
            "row-ids",
            {"do": "kill", "target": "producer", "wire": {"match": "LPUSH", "nth": 3}},
            app={"committed": COMMITTED_COMMAND},
        ),
        "suppressed": build_case("one-idempotency-key"),
        "rollback": build_case("", jobs=rolled_back),
        "phantom": build_case("ignores-rollback", jobs=rolled_back),
        "phantom after an early ack": build_case("ignores-rollback acks-early", jobs=rolled_back),
        "id reported late": build_case(
            "requeues row-ids",
            {"do": "partition", "target": "producer", "until": "again.fired"}
            | {"wire": {"match": "LPUSH", "side": "reply", "nth": 3}},
            {"id": "again", "do": "kill", "target": "worker", "wire": {"match": "LREM", "nth": 3}},
            recover_within="10s",
        ),
        "hung worker": build_case("hangs"),
        "exits": build_case("exits"),
        "missing reply": build_case("skips-an-answer"),
        "child": build_case("forks", KILL_BEFORE_EFFECT | {"do": "kill-child"}),
        "term ignored": build_case(
            "requeues ignores-term", KILL_BEFORE_EFFECT | {"do": "term", "grace": "50ms"}
        ),
        "term": build_case(
            "requeues",
            KILL_BEFORE_EFFECT | {"do": "term"},
            app={"worker": f"{build_list_app()['worker']}; true"},
        ),
    }
    scenario = {"redis": {}, "jobs": 5, "recover_within": "2s", "cases": cases}
    return run_scenario(tmp_path_factory.mktemp("apps"), scenario, env=VENV_PATH_ENV)


@pytest.mark.parametrize(
    ("name", "status", "guarantee", "counts"),
    [
        ("correct", "pass", "held", {"once": 4, "absorbed": 1, "duplicates": 1}),
        ("plain sink", "fail", "broken", {"once": 4, "applied_twice": 1, "duplicates": 1}),
        ("stranded", "fail", "broken", {"once": 4, "stranded": 1}),
        ("leftover", "fail", "unknown", {"once": 5, "leftover": 1}),
        ("omitted by inspect", "fail", "broken", {"once": 4, "lost": 1}),
        ("unreadable", "inconclusive", "unknown", {"once": 4, "unverified": 1}),
        ("uninspected", "inconclusive", "unknown", {"once": 4, "unverified": 1}),
        ("row ids", "pass", "held", {"once": 4, "absorbed": 1, "duplicates": 1}),
        ("row ids stranded", "fail", "broken", {"once": 4, "stranded": 1}),
        ("enqueue", "pass", "held", {"once": 4, "absorbed": 1, "duplicates": 1}),
        ("own effects", "pass", "held", {"once": 4, "absorbed": 1, "duplicates": 1}),
        ("own effects doubled", "fail", "broken", {"once": 4, "applied_twice": 1, "duplicates": 1}),
        ("id never reported", "pass", "held", {"once": 5}),
        ("committed, never pushed", "fail", "broken", {"once": 4, "lost": 1}),
        ("suppressed", "fail", "broken", {"once": 1, "lost": 4}),
        ("rollback", "pass", "held", {"once": 4, "unaccepted": 1}),
        ("phantom", "fail", "broken", {"once": 4, "phantom": 1}),
        ("phantom after an early ack", "fail", "broken", {"once": 4, "phantom": 1}),
        ("id reported late", "pass", "held", {"once": 4, "absorbed": 1, "duplicates": 1}),
        ("hung worker", "fail", "broken", {"once": 5, "stalled": 1}),
        ("exits", "pass", "held", {"once": 5}),
        ("missing reply", "pass", "held", {"once": 5}),
        ("child", "fail", "broken", {"once": 4, "stranded": 1}),
    ],
)
def test_verdict(run, name, status, guarantee, counts):
    case = run.cases[name]
    assert (case["status"], case["guarantee"], get_nonzero_counts(case)) == (status, guarantee, counts), (
        run.output
    )


def list_exits(run, name):
    return [
        (event["actor"], event["code"], event["by_itself"]) for event in run.read_case_events(name, "exited")
    ]


def test_a_lost_key_is_located_in_the_list_that_inspect_omits(run):
    (located,) = run.read_case_events("omitted by inspect", "traced")
    assert "running" in located["places"][0]


def test_a_worker_that_exits_is_restarted(run):
    assert list_exits(run, "exits") == [("worker-1", 1, True)]


def test_an_unresponsive_producer_is_replaced(run):
    assert list_exits(run, "missing reply") == [("producer-1", -9, False)]


def test_kill_child_does_not_kill_the_parent(run):
    assert list_exits(run, "child") == []


def test_term_goes_to_the_command_and_not_to_its_shell(run):
    assert list_exits(run, "term") == [("worker-1", 0, False)]


def test_term_is_followed_by_a_kill_after_the_grace_period(run):
    assert list_exits(run, "term ignored") == [("worker-1", -9, False)]


@pytest.fixture(scope="module")
def external_redis_url(tmp_path_factory):
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
    binary = (
        ensure_conda_prefix("redis-server 7.4.*", required_files=["bin/redis-server"])
        / "bin"
        / "redis-server"
    )
    command = [binary, "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("own"), stdout=subprocess.PIPE) as server:
        assert any(b"Ready to accept" in line for line in server.stdout)
        yield f"redis://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(scope="module")
def invalid_app_run(tmp_path_factory, external_redis_url):
    apps = {
        "own address": {
            "env": {"OWN_URL": external_redis_url},
            "allow": [external_redis_url.removeprefix("redis://")],
        },
        "crashing worker": {"worker": "echo no such table; exit 4"},
        "crashing producer": {"producer": "echo cannot import; exit 5"},
        "silent producer": {"producer": "while read key; do echo got it; done"},
        "echoing producer": {"producer": "while read key; do echo ok $key and more; done"},
        "empty inspect": {"inspect": "true"},
        "malformed inspect": {"inspect": "echo hello there"},
        "failing setup": {"setup": "echo migration failed; false"},
        "wrong key": {"worker": f"{sys.executable} -c 'import list_app; list_app.effect(42)'; sleep 100"},
        "empty committed": {"committed": "true"},
        "empty effects": {"effects": "true"},
        "flood": {"env": {"QUIRKS": "floods"}},
    }
    scenario = {"redis": {}, "cases": {name: {"app": build_list_app(**app)} for name, app in apps.items()}}
    return run_scenario(tmp_path_factory.mktemp("refused"), scenario, "--parallel", 11)


@pytest.mark.parametrize(
    ("name", "expected_reason", "expected_log"),
    [
        ("own address", "did not pass through the harness's link", "$REDIS_URL"),
        ("crashing worker", "did not reach the sink: worker-1 exited with status 4", "no such table"),
        ("crashing producer", "the producer exited with status 5", "cannot import"),
        ("silent producer", "never answered", "got it"),
        ("echoing producer", "an answer is `ok KEY` or `ok KEY REF`", ""),
        ("empty inspect", "was not listed by `inspect`", ""),
        ("malformed inspect", "printed 'hello there'", "hello there"),
        ("failing setup", "`setup` exited with status 1", "migration failed"),
        ("wrong key", "the handler sent '42'", ""),
        ("empty committed", "`committed` did not print", ""),
        ("empty effects", "`effects` did not count it", ""),
        ("flood", "flooded the sink", ""),
    ],
)
def test_an_app_that_the_harness_cannot_observe_never_passes(
    invalid_app_run, name, expected_reason, expected_log
):
    assert invalid_app_run.cases[name]["status"] == ("fail" if name == "flood" else "inconclusive")
    assert expected_reason in invalid_app_run.cases[name]["reason"]
    assert expected_log in invalid_app_run.output


def test_production_addresses_and_secrets_reach_neither_the_app_nor_the_reports(tmp_path):
    names = ["REDIS_URL", "DATABASE_URL", "PGHOST", "CELERY_BROKER_URL"]
    env = dict.fromkeys(names, "production.invalid") | {"API_TOKEN": "hunter2-hunter2"}
    app = build_list_app(
        setup=f"env > {tmp_path}/env; echo token-$((6 * 7)) $API_TOKEN; false", env={"BROKER": "$REDIS_URL/x"}
    )
    run = run_scenario(tmp_path, {"redis": {}, "app": app}, env=env)
    app_env = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines() if "=" in line)
    # Each variable must be nonempty, or a `.env` file would set it again.
    assert all(app_env[name] and "production" not in app_env[name] for name in names)
    assert (app_env["BROKER"], app_env["API_TOKEN"]) == (app_env["REDIS_URL"] + "/x", "hunter2-hunter2")
    assert run.exit_code == 3
    assert "token-42" in run.output  # the line that contains the secret is reported
    assert "hunter2" not in run.output + "".join(
        path.read_text() for path in run.output_directory.glob("*.*")
    )


def test_a_kill_child_that_finds_no_caller_gives_no_verdict(tmp_path):
    # The `kill` fault terminates the only calling process first.
    run = run_scenario(
        tmp_path,
        {"redis": {}} | build_case("requeues", KILL_BEFORE_EFFECT, KILL_BEFORE_EFFECT | {"do": "kill-child"}),
    )
    assert (run.exit_code, run.case["guarantee"]) == (3, "unknown"), run.output
    assert "kill-child" in run.case["reason"]


def test_temporary_files_of_a_killed_app_are_removed_with_the_trial(tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    worker = f"mktemp >> {tmp_path}/made && exec {build_list_app()['worker']}"
    scenario = {"redis": {}, "jobs": 5} | build_case("requeues", KILL_AFTER_EFFECT, app={"worker": worker})
    assert run_scenario(tmp_path, scenario, env={"TMPDIR": str(temporary_directory)}).exit_code == 0
    created_paths = (tmp_path / "made").read_text().split()
    assert len(created_paths) == 2
    assert not any(map(os.path.exists, created_paths))


def test_a_corrupt_store_counts_as_empty_but_a_second_store_must_be_inspected(tmp_path):
    faults = [
        {"id": "down", "do": "kill", "target": "redis", "when": "enqueued", "until": "corrupt.fired"},
        {"id": "corrupt", "do": "corrupt", "target": "queue", "when": "down.fired"},
        {"do": "start", "target": "worker", "when": "down.healed"},
    ]
    corrupting_case = build_case(
        "", *faults, app={"actions": {"corrupt": "echo junk > $TMPDIR/../redis/redis/dump.rdb"}}
    )
    cases = {"one store": {}, "two stores": {"postgres": {}}}
    run = run_scenario(
        tmp_path, {"redis": {}, "jobs": 3, "recover_within": "2s", "cases": cases} | corrupting_case
    )
    assert [get_nonzero_counts(run.cases[name]) for name in cases] == [
        {"lost": 3, "stalled": 1},
        {"unverified": 3, "stalled": 1},
    ], run.output
