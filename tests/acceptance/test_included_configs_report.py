"""A scenario that includes production's configuration files."""

import shutil

import yaml
from queuequake.execute.run import RunOptions
from queuequake.explore.system_under_test import load_systems
from queuequake.scenario.load import load_scenario_file
from support import ROOT, build_list_app, run_cli, run_scenario

EXAMPLES = ROOT / "tests/apps/server_config"


def test_the_report_lists_changes_and_risks_and_stores_no_secret(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "deploy")
    stores = {"redis": {"include": "redis.conf"}, "postgres": {"include": "postgresql.conf"}}
    (tmp_path / "deploy/a.yaml").write_text(
        yaml.safe_dump(stores | {"clock": "real", "jobs": 2, "app": build_list_app()})
    )
    run = run_cli("run", "deploy/a.yaml", "--set", "redis.appendfsync=always", cwd=tmp_path)
    assert run.exit_code == 0, run.output
    notes = " ".join(run.case["notes"])
    for expected in (
        "requirepass, rename-command (queuequake and the app must be able to connect)",
        "lc_time (this machine lacks the locale xx_XX.utf8)",
        "shared_buffers to 256MB",
        "no-appendfsync-on-rewrite is yes (power-loss); maxmemory-policy is allkeys-lru (fill-memory)",
        "synchronous_commit is off (kill, power-loss)",
    ):
        assert expected in notes
    assert "appendfsync is everysec" not in notes
    assert "replication is asynchronous" not in notes
    stored = b"".join(path.read_bytes() for path in run.output_directory.rglob("*") if path.is_file())
    assert b"correct-horse" not in stored + run.output.encode()


def test_a_malformed_file_is_rejected_before_any_server_starts(tmp_path):
    (tmp_path / "redis.conf").write_text("hz 10\ninclude missing.conf\n")
    run = run_scenario(tmp_path, "queue: redis-list\nredis:\n  hz: 5\n  include: redis.conf\n")
    assert run.exit_code == 2
    assert "test.quake.yaml:4: redis.conf:2: cannot include" in run.output
    assert not list(run.output_directory.rglob("*.log"))


def test_fill_memory_fills_a_lowered_limit(tmp_path):
    faults = [{"do": "fill-memory", "target": "redis", "when": "enqueued", "for": "10ms"}]
    (tmp_path / "redis.conf").write_text("maxmemory 48gb\n")
    scenario = {"queue": "redis-list", "redis": {"include": "redis.conf"}, "jobs": 1, "faults": faults}
    run = run_scenario(tmp_path, scenario)
    assert run.case["faults"][0]["fired"] == 1, run.output
    assert "maxmemory to 64mb" in run.output


def test_a_scenario_that_is_written_elsewhere_has_absolute_paths(tmp_path):
    for name in ("a.conf", "b.conf"):
        (tmp_path / name).write_text("appendonly yes\n")
    path = tmp_path / "a.yaml"
    path.write_text("queue: redis-list\nRedis: {Include: a.conf}\ncases: {b: {redis: {include: [b.conf]}}}")
    document = load_scenario_file(path).document
    assert document["Redis"] == {"Include": str(tmp_path / "a.conf")}
    assert document["cases"]["b"]["redis"] == {"include": [str(tmp_path / "b.conf")]}
    (system,) = load_systems(str(path), [], RunOptions(seed=1))
    launch_config = system.plan_case("step", {}).setup.stores["redis"].build_launch_config()
    assert launch_config.arguments == ["--appendonly", "yes"]
