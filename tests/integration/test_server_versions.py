import pytest
from store_fixtures import open_store, query_scalar, run_in_trial_process, run_redis_command
from support import run_cli

# The oldest and the newest of each, and Valkey.
VERSIONS = [
    ("redis", "6.2", "Redis 6.2."),
    ("redis", "8", "Redis 8."),
    ("redis", "valkey 9", "Valkey 9."),
    ("postgres", "14", "PostgreSQL 14."),
    ("postgres", "18", "PostgreSQL 18."),
]
INTERMEDIATE_VERSIONS = [
    ("redis", "7.0", "Redis 7.0."),
    ("redis", "7.2", "Redis 7.2."),
    ("postgres", "15", "PostgreSQL 15."),
    ("postgres", "16", "PostgreSQL 16."),
]


@pytest.mark.parametrize(
    ("name", "version", "reported"),
    [*VERSIONS, *(pytest.param(*row, marks=pytest.mark.soak) for row in INTERMEDIATE_VERSIONS)],
)
@run_in_trial_process
async def test_each_version_survives_a_power_cut_and_a_failover(name, version, reported):
    is_redis = name == "redis"
    topology = {"sentinel": {}} if is_redis else {"replica": {}}
    settings = {"appendonly": "yes"} if is_redis else {}
    async with open_store(name, settings, version=version, topology=topology, simulate_disk=True) as store:
        server_version, read_back, _ = await store.read_server_info()
        assert server_version.startswith(reported)
        assert "failover" in store.get_unsafe_faults(read_back)
        assert ("power-loss" in store.get_unsafe_faults(read_back)) == is_redis
        await (
            run_redis_command(store, "SET", "jobs", "job-1")
            if is_redis
            else query_scalar(store, "SELECT 'job-1' INTO jobs")
        )
        await store.make_durable()
        await store.failover()
        await store.cut_power()
        await store.start()
        assert await store.find_keys(["job-1"]) == {"job-1": ["string jobs" if is_redis else "table jobs"]}
        assert (await store.collect_metrics()).keys() >= store.metric_units.keys()


@pytest.mark.soak
@pytest.mark.parametrize(("name", "version", "reported"), VERSIONS)
def test_core_passes(tmp_path, name, version, reported):
    result = run_cli("run", "core", "--set", f"server.{name}={version}", cwd=tmp_path, timeout=900)
    assert result.exit_code == 0, result.output
    versions = {event["version"] for event in result.read_events("serving") if event["store"] == name}
    assert [version.startswith(reported) for version in versions] == [True]
