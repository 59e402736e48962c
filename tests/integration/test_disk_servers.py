"""Power cuts while real servers rewrite, rename and recycle their files."""

import asyncio
import itertools
import random
from contextlib import suppress

import psycopg
import pytest
import redis
from store_fixtures import (
    connect_to_postgres,
    open_store,
    query_scalar,
    run_in_trial_process,
    run_redis_command,
)

POWER_CUT_COUNT = 4


async def cut_power_during(store, write, maintain, *, write_count):
    """Run `write` and `maintain` until a power cut shortly after `write_count` writes. Return their ids."""
    acknowledged, write_count_reached = [], asyncio.Event()

    async def keep_writing():
        with suppress(redis.RedisError, psycopg.Error):
            while True:
                acknowledged.append(await write())
                if len(acknowledged) == write_count:
                    write_count_reached.set()

    async def keep_maintaining():
        with suppress(redis.ConnectionError, psycopg.OperationalError):
            while True:
                await maintain()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_writing())
        tasks.create_task(keep_maintaining())
        await write_count_reached.wait()
        await asyncio.sleep(random.Random(write_count).uniform(0, 0.02))
        await store.cut_power()
    await store.start()
    return acknowledged


def create_maintenance_task(store, *command):
    async def maintain():
        with suppress(redis.ResponseError):  # the last one is still running
            await run_redis_command(store, *command)

    return maintain


def create_pusher(store):
    numbers = map(str, itertools.count())

    async def push():
        await run_redis_command(store, "RPUSH", "jobs", number := next(numbers))
        return number

    return push


# Redis 6.2 renames one file into place and flushes no directory. Later ones keep a manifest of several.
@pytest.mark.parametrize("version", [None, pytest.param("6.2", marks=pytest.mark.soak)])
@run_in_trial_process
async def test_redis_keeps_every_write_through_aof_rewrites(version):
    settings = {"appendonly": "yes", "appendfsync": "always", "hz": "500"}
    async with open_store("redis", settings, simulate_disk=True, version=version) as store:
        await store.make_durable()
        push, acknowledged, rewrites = (
            create_pusher(store),
            set(),
            create_maintenance_task(store, "BGREWRITEAOF"),
        )
        for index in range(POWER_CUT_COUNT):
            acknowledged.update(await cut_power_during(store, push, rewrites, write_count=25 + index))
            stored = await run_redis_command(store, "LRANGE", "jobs", 0, -1)
            assert acknowledged <= set(stored)
            assert len(stored) == len(set(stored))


@run_in_trial_process
async def test_redis_restarts_from_a_background_snapshot():
    async with open_store("redis", {"hz": "500"}, simulate_disk=True) as store:
        await store.make_durable()
        await run_redis_command(store, "RPUSH", "jobs", "saved")
        await run_redis_command(store, "BGSAVE")
        await store.primary.wait_until("save", lambda: is_saved(store))
        await run_redis_command(store, "RPUSH", "jobs", "unsaved")
        await store.cut_power()
        await store.start()
        assert await run_redis_command(store, "LRANGE", "jobs", 0, -1) == ["saved"]
        await cut_power_during(
            store, create_pusher(store), create_maintenance_task(store, "BGSAVE"), write_count=25
        )
        first, *rest = await run_redis_command(store, "LRANGE", "jobs", 0, -1)
        assert (first, rest) == ("saved", [str(number) for number in range(len(rest))])


async def is_saved(store):
    return not (await run_redis_command(store, "INFO"))["rdb_bgsave_in_progress"]


@run_in_trial_process
async def test_postgres_keeps_every_commit_through_checkpoints_and_new_files():
    async with open_store("postgres", {"min_wal_size": "2MB"}, simulate_disk=True) as store:
        await query_scalar(store, "CREATE TABLE jobs (id int PRIMARY KEY, padding text)")
        await query_scalar(store, "ALTER TABLE jobs ALTER padding SET STORAGE EXTERNAL")
        await store.make_durable()
        numbers, acknowledged = itertools.count(), set()

        async def rewrite_table():
            await query_scalar(store, "VACUUM FULL jobs")  # moves the table to new files
            await query_scalar(store, "CHECKPOINT")

        for index in range(POWER_CUT_COUNT):
            async with await connect_to_postgres(store) as connection:

                async def insert(connection=connection):
                    # Large enough to fill WAL segments, which are then recycled by renaming.
                    await connection.execute(
                        "INSERT INTO jobs VALUES (%s, repeat('x', 30000))", [n := next(numbers)]
                    )
                    return n

                acknowledged.update(
                    await cut_power_during(store, insert, rewrite_table, write_count=20 + index)
                )
            stored = await query_scalar(
                store, "SELECT array_agg(id) FROM jobs WHERE padding = repeat('x', 30000)"
            )
            assert acknowledged <= set(stored)


@run_in_trial_process
async def test_postgres_survives_a_cut_in_the_middle_of_its_recovery():
    async with open_store("postgres", simulate_disk=True) as store:
        await store.make_durable()
        await query_scalar(store, "CREATE TABLE jobs AS SELECT generate_series(1, 1000) AS id")
        await store.cut_power()
        heal = await store.slow_disk(0.05)
        starting = asyncio.create_task(store.start())
        await store.primary.wait_until("begin its redo", lambda: has_logged(store, "redo starts"))
        await store.cut_power()
        await heal()
        await starting
        await store.start()
        assert await query_scalar(store, "SELECT count(*) FROM jobs") == 1000


@pytest.mark.parametrize(("appendfsync", "expected_count"), [("always", 2), ("no", 0)])
@run_in_trial_process
async def test_only_fsyncs_during_slow_disk_count_as_delayed(appendfsync, expected_count):
    async with open_store(
        "redis", {"appendonly": "yes", "appendfsync": appendfsync}, simulate_disk=True
    ) as store:
        await run_redis_command(store, "RPUSH", "jobs", "before")
        heal = await store.slow_disk(0.01)
        await run_redis_command(store, "RPUSH", "jobs", "first")
        await run_redis_command(store, "RPUSH", "jobs", "second")
        await heal()
        await run_redis_command(store, "RPUSH", "jobs", "after")
        assert store.delayed_fsync_count == expected_count


async def has_logged(store, text):
    return text in store.primary._log.get_tail(100)
