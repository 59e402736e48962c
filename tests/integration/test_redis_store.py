import asyncio
import socket
from unittest.mock import patch

import pytest
import redis
from queuequake.errors import BadInput, Unavailable
from queuequake.platform.runtimes.server_runtime import ProcessSpec
from queuequake.stores.redis.launch_config import RedisLaunchConfig
from queuequake.stores.store import StoreRestartError
from store_fixtures import TcpRelay, open_store, run_in_trial_process, run_redis_command, wait_until

AOF = {"appendonly": "yes"}
NO_PERSISTENCE = {"save": ""}
SENTINEL = {"sentinel": {"down-after-milliseconds": "300"}}


@run_in_trial_process
async def test_settings_are_read_back_from_the_server():
    async with open_store(
        "redis", {"maxmemory": "8mb", "save": ["900 1", "60 5"], "loglevel": "warning", "appendonly": "true"}
    ) as store:
        version, settings, filesystem = await store.read_server_info()
    assert version.startswith("Redis 7.4.")
    assert settings["maxmemory"] == "8388608"
    assert settings["save"] == "900 1 60 5"
    assert (settings["appendonly"], settings["appendfsync"]) == ("yes", "everysec")
    assert filesystem != "unknown"


@pytest.mark.parametrize("settings", [{"appendfsync": "sometimes"}, {"appendfsynk": "no"}])
@run_in_trial_process
async def test_a_rejected_setting_is_quoted(settings):
    with pytest.raises(BadInput, match=next(iter(settings))):
        async with open_store("redis", settings):
            pass


@pytest.mark.parametrize(
    ("settings", "fault", "expected_jobs"),
    [
        (NO_PERSISTENCE, "stop", []),
        ({}, "stop", ["before", "during"]),
        ({}, "kill", ["before"]),
        (AOF | {"appendfsync": "no"}, "kill", ["before", "during"]),
        (AOF | {"appendfsync": "no"}, "cut_power", ["before"]),
        (AOF | {"appendfsync": "always"}, "cut_power", ["before", "during"]),
    ],
)
@run_in_trial_process
async def test_durability_matches_the_settings(settings, fault, expected_jobs):
    async with open_store("redis", settings, simulate_disk=fault == "cut_power") as store:
        port = store.port
        await run_redis_command(store, "RPUSH", "jobs", "before")
        await store.make_durable()
        await run_redis_command(store, "RPUSH", "jobs", "during")
        await getattr(store, fault)()
        with pytest.raises(redis.ConnectionError):
            await run_redis_command(store, "PING")
        assert await store.collect_metrics() == {}
        await store.start()
        assert await run_redis_command(store, "LRANGE", "jobs", 0, -1) == expected_jobs
        assert store.port == port


@run_in_trial_process
async def test_corrupt_data_raises_store_restart_error():
    async with open_store("redis") as store:
        await store.stop()
        (store.primary.runtime.directory / "dump.rdb").write_bytes(b"not a snapshot")
        with pytest.raises(StoreRestartError, match="Wrong signature"):
            await store.start()


@run_in_trial_process
async def test_an_unknown_restart_error_is_inconclusive_if_the_control_fails_too():
    async with open_store("redis") as store:
        await store.kill()
        failing = ProcessSpec(argv=["/bin/sh", "-c", "echo the license has expired; exit 1"])
        with (
            patch.object(RedisLaunchConfig, "build_process_spec", return_value=failing),
            pytest.raises(Unavailable, match=r"(?s)cause is unknown.*fresh data.*license has expired"),
        ):
            await store.start()


@run_in_trial_process
async def test_a_restart_error_that_does_not_recur_loses_nothing():
    async with open_store("redis") as store:
        await run_redis_command(store, "RPUSH", "jobs", "a")
        await store.stop()
        failures, create_command = [ProcessSpec(argv=["/bin/false"])], RedisLaunchConfig.build_process_spec
        with patch.object(
            RedisLaunchConfig,
            "build_process_spec",
            lambda *arguments: failures.pop() if failures else create_command(*arguments),
        ):
            await store.start()
        assert not failures
        assert await run_redis_command(store, "LRANGE", "jobs", 0, -1) == ["a"]


@run_in_trial_process
async def test_a_port_in_use_is_detected_whatever_the_server_logs():
    async with open_store("redis", {"loglevel": "nothing"}) as store:
        await store.kill()
        with socket.create_server(("127.0.0.1", store.port)), pytest.raises(Unavailable, match="on port"):
            await store.start()


@run_in_trial_process
async def test_settings_are_the_cause_of_a_failed_start_only_if_the_server_starts_without_them():
    with pytest.raises(BadInput, match="missing-module"):
        async with open_store("redis", {"loadmodule": "missing-module.so"}):
            pass
    with (
        patch.object(RedisLaunchConfig, "build_process_spec", return_value=ProcessSpec(argv=["/bin/false"])),
        pytest.raises(Unavailable, match=r"cause is unknown.*without the scenario's settings"),
    ):
        async with open_store("redis", AOF):
            pass


@run_in_trial_process
async def test_the_port_stays_reserved_and_a_conflict_raises_unavailable():
    async with open_store("redis") as store:
        await store.kill()
        with socket.socket() as ordinary, pytest.raises(OSError, match="in use"):
            ordinary.bind(("127.0.0.1", store.port))
        with socket.create_server(("127.0.0.1", store.port)), pytest.raises(Unavailable, match="in use"):
            await store.start()


@run_in_trial_process
async def test_a_frozen_server_answers_once_every_freeze_is_undone():
    async with open_store("redis") as store:
        first, second = await store.freeze(), await store.freeze()
        ping = asyncio.ensure_future(run_redis_command(store, "PING"))
        await first()
        assert not (await asyncio.wait([ping], timeout=0.1))[0]
        assert await store.collect_metrics() == {}
        await second()
        assert await ping


@run_in_trial_process
async def test_a_kill_during_a_restart_is_no_failure_to_start():
    async with open_store("redis") as store:
        await store.kill()
        await asyncio.gather(store.start(), store.kill())
        await store.start()
        assert await run_redis_command(store, "PING")


@run_in_trial_process
async def test_metrics_and_key_search_cover_every_database_at_the_connection_limit():
    async with open_store("redis", {"maxclients": "2"}) as store:
        await store.execute_script(
            "XADD s * key job-10\nXADD s * key x\nHSET unacked tag 'a job-2 b'\nSELECT 3\nXADD t * key job-2"
        )
        with pytest.raises(redis.RedisError):
            await run_redis_command(store, "PING")
        metrics = await store.collect_metrics()
        found = await store.find_keys(["job-1", "job-2"])
    assert metrics.keys() == store.metric_units.keys()
    assert (metrics["stream_length"], metrics["connections"]) == (3, 1)
    assert metrics["refused_connections"] >= 1
    assert found == {"job-2": ["hash unacked", "stream t in database 3"]}


@run_in_trial_process
async def test_a_failing_command_raises_unavailable():
    async with open_store("redis") as store:
        with pytest.raises(Unavailable, match="unknown command"):
            await store.execute_script("XTRIMM jobs MAXLEN 1")
        with pytest.raises(Unavailable, match="maxmemory"):
            await store.fill_memory()


@run_in_trial_process
async def test_full_memory_rejects_writes_until_undone():
    async with open_store("redis", {"maxmemory": "4mb"}) as store:
        undo = await store.fill_memory()

        async def is_write_rejected():
            try:
                await run_redis_command(store, "RPUSH", "jobs", "a")
            except redis.OutOfMemoryError:
                return True

        await wait_until(is_write_rejected)
        await undo()
        assert not await is_write_rejected()
        assert await run_redis_command(store, "KEYS", "queuequake*") == []


@run_in_trial_process
async def test_memory_is_freed_though_the_server_was_frozen_at_the_heal():
    async with open_store("redis", {"maxmemory": "4mb"}) as store:
        undo = await store.fill_memory()
        thaw = await store.freeze()
        await undo()
        await thaw()

        async def is_freed():
            return not await run_redis_command(store, "KEYS", "queuequake*")

        await wait_until(is_freed)


@run_in_trial_process
async def test_full_memory_evicts_jobs_under_a_cache_policy():
    async with open_store("redis", {"maxmemory": "4mb", "maxmemory-policy": "allkeys-random"}) as store:
        await run_redis_command(store, "RPUSH", "jobs", "a")
        await store.fill_memory()

        async def is_evicted():
            return not await run_redis_command(store, "EXISTS", "jobs")

        await wait_until(is_evicted)
        assert (await store.collect_metrics())["evicted_keys"] > 0


@pytest.mark.parametrize("topology", [{"replica": {}}, SENTINEL])
@run_in_trial_process
async def test_a_failover_keeps_only_what_crossed_the_link(topology):
    link = TcpRelay()
    async with open_store("redis", NO_PERSISTENCE, topology=topology, link=link) as store:
        old_port = store.port
        await run_redis_command(store, "RPUSH", "jobs", "replicated")
        await store.make_durable()
        link.connected.clear()
        await run_redis_command(store, "RPUSH", "jobs", "cut off")
        await store.failover()
        await store.start()
        assert store.port != old_port
        assert await run_redis_command(store, "RPUSH", "jobs", "later") == 2
        assert await run_redis_command(store, "LINDEX", "jobs", 0) == "replicated"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", old_port))
        with pytest.raises(Unavailable, match="no replica left"):
            await store.failover()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
@run_in_trial_process
async def test_clients_follow_sentinel_after_another_fault(fault):
    async with open_store("redis", NO_PERSISTENCE, topology=SENTINEL) as store:
        old_port = store.port
        await run_redis_command(store, "RPUSH", "jobs", "a")
        await store.make_durable()
        undo = await getattr(store, fault)() or store.start

        async def has_failed_over():
            return store.port != old_port

        await wait_until(has_failed_over)
        await undo()
        assert await run_redis_command(store, "RPUSH", "jobs", "b") == 2
        if fault == "kill":
            with pytest.raises(Unavailable, match="no replica left"):
                await store.failover()


@run_in_trial_process
async def test_a_primary_that_is_back_before_sentinel_reacts_wipes_its_replica():
    async with open_store(
        "redis", NO_PERSISTENCE, topology={"sentinel": {"down-after-milliseconds": "60000"}}
    ) as store:
        old_port = store.port
        await run_redis_command(store, "RPUSH", "jobs", "a")
        await store.make_durable()
        assert await store.replica.run_command("DBSIZE") == 1
        await store.kill()
        await store.start()

        async def is_replica_empty():
            return not await store.replica.run_command("DBSIZE")

        await wait_until(is_replica_empty)
        assert store.port == old_port
        assert (await store.read_server_info())[1]["sentinel.down-after-milliseconds"] == "60000"
