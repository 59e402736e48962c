import asyncio
import os
import resource
import socket
import subprocess
from pathlib import Path

import psycopg
import pytest
from queuequake.errors import BadInput, Unavailable
from queuequake.stores.store import StoreRestartError
from store_fixtures import (
    TcpRelay,
    connect_to_postgres,
    create_store,
    open_store,
    query_scalar,
    run_in_trial_process,
    wait_until,
)

ASYNC_COMMIT = {"synchronous_commit": "off", "wal_writer_delay": "10s"}
KEYS_QUERY = "SELECT coalesce(array_agg(key ORDER BY key), '{}') FROM jobs"


@pytest.fixture
def pgbouncer():
    try:
        create_store("postgres", topology={"pooler": {}}).install_dependencies()
    except Unavailable as error:
        pytest.skip(str(error))


async def create_jobs_table(store):
    await query_scalar(store, "CREATE TABLE jobs (key text PRIMARY KEY); INSERT INTO jobs VALUES ('before')")
    await store.make_durable()


@run_in_trial_process
async def test_settings_are_read_back_whatever_the_caller_has_in_the_environment():
    os.environ |= {"PGOPTIONS": "-c synchronous_commit=on", "PGSSLMODE": "require", "PGPORT": "1"}
    async with open_store("postgres", {"synchronous_commit": "off", "work_mem": "'8192kB'"}) as store:
        version, settings, _ = await store.read_server_info()
    assert version.startswith("PostgreSQL 17.")
    assert (settings["synchronous_commit"], settings["work_mem"], settings["fsync"]) == ("off", "8MB", "on")


@pytest.mark.parametrize("settings", [{"synchronous_commit": "maybe"}, {"fsynk": "off"}])
@run_in_trial_process
async def test_a_rejected_setting_is_quoted(settings):
    with pytest.raises(BadInput, match=next(iter(settings))):
        async with open_store("postgres", settings):
            pass


@run_in_trial_process
async def test_a_client_connects_with_the_variables_but_not_with_a_wrong_password():
    async with open_store("postgres", {"log_min_messages": "panic"}) as store:
        psql = [
            store.binaries.directory / "psql",
            "-Atc",
            "CREATE DATABASE other",
            "-c",
            "SELECT session_user",
        ]
        env = store.build_environment(store.port)
        assert subprocess.check_output(psql, env=env, text=True).split()[-1] == "queuequake"
        assert subprocess.run(psql, env=env | {"PGPASSWORD": "guess"}).returncode == 2
        held = subprocess.check_output(store.get_client_command(), shell=True, input=b"SELECT 6 * 7")
        assert b"42" in held


@pytest.mark.parametrize(
    ("settings", "fault", "expected_jobs"),
    [
        (ASYNC_COMMIT, "stop", ["before", "during"]),
        ({}, "kill", ["before", "during"]),
        ({}, "cut_power", ["before", "during"]),
        ({"fsync": "off"}, "cut_power", ["before"]),
    ],
)
@run_in_trial_process
async def test_durability_matches_the_settings(settings, fault, expected_jobs):
    async with open_store("postgres", settings, simulate_disk=fault == "cut_power") as store:
        await create_jobs_table(store)
        await query_scalar(store, "INSERT INTO jobs VALUES ('during')")
        await getattr(store, fault)()
        assert await store.collect_metrics() == {}
        await store.start()
        assert await query_scalar(store, KEYS_QUERY) == expected_jobs


@run_in_trial_process
async def test_make_durable_covers_commits_that_did_not_wait():
    async with open_store("postgres", ASYNC_COMMIT, simulate_disk=True) as store:
        await create_jobs_table(store)
        await store.cut_power()
        await store.start()
        assert await query_scalar(store, KEYS_QUERY) == ["before"]


@run_in_trial_process
async def test_a_kill_leaves_no_shared_memory():
    async with open_store("postgres") as store:
        lock = (store.primary.runtime.directory / "postmaster.pid").read_text().splitlines()
        pid, segment = lock[0], lock[6].split()[1]

        def list_segments():
            return [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]

        assert segment in list_segments()
        assert "/dev/shm" not in Path(f"/proc/{pid}/maps").read_text()
        await store.kill()
        assert segment not in list_segments()


@run_in_trial_process
async def test_only_corrupt_data_raises_store_restart_error():
    async with open_store("postgres") as store:
        await store.kill()
        with socket.create_server(("127.0.0.1", store.port)), pytest.raises(Unavailable, match="in use"):
            await store.start()
        for segment in (store.primary.runtime.directory / "pg_wal").glob("0*"):
            segment.unlink()
        with pytest.raises(StoreRestartError, match="checkpoint"):
            await store.start()


@run_in_trial_process
async def test_settings_that_conflict_are_identified_by_a_control_server():
    with pytest.raises(BadInput, match="wal_level"):
        async with open_store("postgres", {"wal_level": "minimal", "max_wal_senders": "5"}):
            pass


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [(resource.RLIMIT_FSIZE, 8192, "ran out of disk space"), (resource.RLIMIT_NOFILE, 48, "descriptors")],
)
@run_in_trial_process
async def test_resource_exhaustion_is_not_reported_as_corrupt_data(limit, value, message):
    async with open_store("postgres") as store:
        await store.kill()
        original_limit = resource.getrlimit(limit)
        resource.setrlimit(limit, (value, original_limit[1]))
        with pytest.raises(Unavailable, match=message):
            await store.start()
        resource.setrlimit(limit, original_limit)


@run_in_trial_process
async def test_an_open_transaction_keeps_an_exact_count_of_dead_tuples():
    async with open_store("postgres") as store:
        await query_scalar(
            store, "CREATE TABLE jobs AS SELECT generate_series(1, 100) AS id; CREATE INDEX ON jobs (id)"
        )
        undo = await store.execute_script("BEGIN; SELECT pg_current_xact_id()")
        await query_scalar(store, "DELETE FROM jobs WHERE id > 30")
        await query_scalar(store, "VACUUM jobs")
        metrics = await store.collect_metrics()
        assert {name for name in metrics if "." not in name} == store.metric_units.keys()
        assert metrics["dead_tuples.jobs"] == 70
        assert metrics["index_size.jobs"] == metrics["index_size.jobs_id_idx"] == metrics["index_size"]
        assert (metrics["live_tuples"], metrics["dead_tuples"]) == (30, 70)
        assert metrics["index_size"] == await query_scalar(store, "SELECT pg_indexes_size('jobs')") > 0
        await undo()

        async def is_vacuumed():
            await query_scalar(store, "VACUUM jobs")
            return (await store.collect_metrics())["dead_tuples"] == 0

        await wait_until(is_vacuumed)


@run_in_trial_process
async def test_lock_waits_are_counted_and_a_locked_table_does_not_hang_the_harness():
    async with open_store("postgres", {"deadlock_timeout": "1ms"}) as store:
        await create_jobs_table(store)
        assert (await store.collect_metrics())["lock_waits"] == 0
        undo = await store.execute_script("BEGIN; LOCK TABLE jobs")
        waiting = asyncio.ensure_future(query_scalar(store, KEYS_QUERY))

        async def has_one_lock_wait():
            return (await store.collect_metrics())["lock_waits"] == 1

        await wait_until(has_one_lock_wait)
        assert "dead_tuples" not in await store.collect_metrics()
        await undo()
        await waiting
        await wait_until(has_one_lock_wait)


@run_in_trial_process
async def test_the_harness_and_the_inspector_connect_at_the_connection_limit():
    async with open_store("postgres", {"max_connections": "6"}) as store:
        held = [await connect_to_postgres(store), await connect_to_postgres(store)]
        await held[0].execute(
            "CREATE TABLE \"Odd; name\" AS SELECT 'job-10' AS key, 'a job-2'::bytea AS body"
        )
        with pytest.raises(psycopg.OperationalError, match="reserved"):
            await connect_to_postgres(store)
        assert await store.find_keys(["job-1", "job-2"]) == {"job-2": ['table "Odd; name"']}

        async def has_expected_counts():
            metrics = await store.collect_metrics()
            return (metrics["connections"], metrics["refused_connections"]) == (2, 1)

        await wait_until(has_expected_counts)
        async with await connect_to_postgres(store, reserved=True) as inspector:
            await inspector.execute('TABLE "Odd; name"')


@run_in_trial_process
async def test_failing_sql_raises_unavailable():
    async with open_store("postgres") as store:
        with pytest.raises(Unavailable, match="does not exist"):
            await store.execute_script("DELETE FROM missing")


@run_in_trial_process
async def test_an_asynchronous_standby_lacks_what_did_not_cross_the_link():
    link = TcpRelay()
    async with open_store(
        "postgres", {"max_connections": "12"}, topology={"replica": {}}, link=link
    ) as store:
        await create_jobs_table(store)
        link.connected.clear()
        await query_scalar(store, "INSERT INTO jobs VALUES ('cut off')")
        await store.failover()
        await query_scalar(store, "INSERT INTO jobs VALUES ('later')")
        await store.kill()
        await store.start()
        assert await query_scalar(store, KEYS_QUERY) == ["before", "later"]


@pytest.mark.parametrize("names", ["*", "ANY 1 (east, west)"])
@run_in_trial_process
async def test_a_synchronous_standby_has_all_that_was_acknowledged(names):
    link = TcpRelay()
    async with open_store(
        "postgres", {"synchronous_standby_names": names}, topology={"replica": {}}, link=link
    ) as store:
        await create_jobs_table(store)
        await query_scalar(store, "INSERT INTO jobs VALUES ('during')")
        link.connected.clear()
        unanswered = asyncio.ensure_future(query_scalar(store, "INSERT INTO jobs VALUES ('cut off')"))
        assert not (await asyncio.wait([unanswered], timeout=0.1))[0]
        assert "dead_tuples" in await store.collect_metrics()
        await store.failover()
        with pytest.raises(psycopg.OperationalError):
            await unanswered
        await query_scalar(store, "INSERT INTO jobs VALUES ('later')")
        assert await query_scalar(store, KEYS_QUERY) == ["before", "during", "later"]


@pytest.mark.usefixtures("pgbouncer")
@run_in_trial_process
async def test_a_pooler_shares_one_session_and_follows_a_failover():
    async with open_store(
        "postgres", topology={"pooler": {"default_pool_size": "1"}, "replica": {}}
    ) as store:
        await create_jobs_table(store)
        assert (await store.read_server_info())[1]["pooler.pool_mode"] == "transaction"
        async with await connect_to_postgres(store) as one, await connect_to_postgres(store) as other:
            pids = {
                await (await client.execute("SELECT pg_backend_pid()")).fetchone() for client in (one, other)
            }
        assert len(pids) == 1
        await store.failover()
        assert await query_scalar(store, KEYS_QUERY) == ["before"]


@pytest.mark.usefixtures("pgbouncer")
@run_in_trial_process
async def test_a_setting_that_the_pooler_rejects_is_quoted():
    with pytest.raises(BadInput, match="pool_mode"):
        async with open_store("postgres", topology={"pooler": {"pool_mode": "sometimes"}}):
            pass
