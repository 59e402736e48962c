"""Each preset against jobs that its real library has created in every state."""

import os
import pkgutil
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import psycopg
import pytest
import redis
from queuequake.platform.environments import install_requirements
from starters import PRESETS, get_requirements
from store_fixtures import open_store, run_in_trial_process, run_redis_command

PLANTERS = Path(__file__).with_name("planters")
COMMANDS = {
    "bullmq": "node plant_bullmq.mjs",
    "pg-boss": "node plant_pg-boss.mjs",
    "river": "cd river && go run .",
    "sidekiq": "ruby plant_sidekiq.rb",
}
EXTRAS = {
    "bullmq": {"npm": ["pg@8.23.1"]},
    "celery": {"pip": ["cryptography", "msgpack", "pyyaml", "sqlalchemy", "pgmq"]},
    "huey": {"pip": ["psycopg[binary]", "peewee"]},
}
# Celery needs no PostgreSQL, but can use it as a broker or a result backend.
STORES = {name: preset.stores for name, preset in PRESETS.items()} | {"celery": ("redis", "postgres")}
NOT_HELD = ("finished", "gone")


@asynccontextmanager
async def open_stores(*names):
    """Fresh stores, named in this process's environment as they would be in a trial."""
    async with AsyncExitStack() as stack:
        running = {name: await stack.enter_async_context(open_store(name)) for name in names}
        for store in running.values():
            os.environ.update(store.build_environment(store.port))
        os.environ["QUEUEQUAKE_STORES"] = ",".join(names)
        yield running


def list_entries(name):
    return list(pkgutil.resolve_name(PRESETS[name].entries)())


async def count_writes(running):
    """How many changes Redis has counted. PostgreSQL is read in transactions that cannot write."""
    if "redis" in running:
        return (await run_redis_command(running["redis"], "INFO", "persistence"))[
            "rdb_changes_since_last_save"
        ]
    return None


@pytest.fixture
def planter_environment(name):
    return install_requirements(get_requirements(name, **EXTRAS.get(name, {})))


@pytest.mark.parametrize("name", PRESETS)
@run_in_trial_process
async def test_every_unfinished_job_is_listed_in_its_state_and_no_other(name, planter_environment):
    async with open_stores(*STORES[name]) as running:
        planter = COMMANDS.get(name, f"python -B plant_{name}.py")
        output = subprocess.check_output(
            planter, shell=True, cwd=PLANTERS, env=os.environ | planter_environment
        )
        before = await count_writes(running)
        found = list_entries(name)
        assert all(entry.values is not None for entry in found)
        assert await count_writes(running) == before
    planted = dict(map(str.split, output.decode().splitlines()))
    assert set(planted.values()) >= {"ready", "running", "delayed", "dead", "finished"}
    listed = {(value, entry.state) for entry in found for value in entry.values if value in planted}
    expected = {(key, state) for key, state in planted.items() if state not in NOT_HELD}
    assert listed == expected, f"missing: {expected - listed}, unexpected: {listed - expected}"
    # A retry count, a priority or a serial id would be taken for the id of some other job's row.
    small = {value for entry in found for value in entry.values if value.isdigit() and int(value) < 1000}
    assert not small, small
    assert all(entry.task for entry in found)


CORRUPT_JOBS = {
    "bullmq": [("LPUSH", "bull:q:wait", "1"), ("HSET", "bull:q:1", "data", b"\xff\x00")],
    "celery": [("LPUSH", "celery", '{"body": "/wA=", "headers": {"task": "t"}, "properties": {}}')],
    "dramatiq": [("HSET", "dramatiq:q.msgs", "1", b"\xff\x00")],
    "huey": [("LPUSH", "huey.redis.q", b"\xff\x00")],
    "rq": [
        ("LPUSH", "rq:queue:q", "1"),
        ("HSET", "rq:job:1", "data", b"\xff\x00", "status", "queued", "created_at", ""),
    ],
    "sidekiq": [("LPUSH", "queue:q", b"\xff\x00")],
}
UNRELATED_DATA = [
    ("LPUSH", "recent", b"\xff\x00"),
    ("HSET", "cache:1", "data", b"\xff\x00"),
    ("ZADD", "scores", 1, "ann"),
    ("SET", "session", b"\xff\x00"),
]


@pytest.mark.parametrize("name", CORRUPT_JOBS)
@run_in_trial_process
async def test_a_corrupt_job_is_unreadable_but_the_apps_own_data_is_not(name):
    async with open_stores("redis") as running:
        for arguments in UNRELATED_DATA:
            await run_redis_command(running["redis"], *arguments)
        assert list_entries(name) == []
        for arguments in CORRUPT_JOBS[name]:
            await run_redis_command(running["redis"], *arguments)
        assert [entry.values for entry in list_entries(name)] == [None]


UNREADABLE_RESULTS = {
    "bullmq": [
        ("LPUSH", "bull:q:wait", "1"),
        ("HSET", "bull:q:1", "data", "{}"),
        ("HSET", "bull:q:1:processed", "bull:children:2", b"\xc1\x00"),
    ],
    "celery": [("SET", "celery-task-meta-1", b"\xc1\x00")],
    "rq": [
        ("LPUSH", "rq:queue:q", "1"),
        ("HSET", "rq:job:1", "data", '["f", null, [], {}]', "dependency_ids", '["2"]'),
        ("XADD", "rq:results:2", "*", "return_value", "wQA="),
    ],
}


@pytest.mark.parametrize("name", UNREADABLE_RESULTS)
@run_in_trial_process
async def test_a_corrupt_result_is_unreadable(name):
    async with open_stores("redis") as running:
        for arguments in UNREADABLE_RESULTS[name]:
            await run_redis_command(running["redis"], *arguments)
        assert [entry.values for entry in list_entries(name)].count(None) == 1


@pytest.mark.parametrize("store", ["redis", "postgres"])
@run_in_trial_process
async def test_a_store_that_is_down_is_not_taken_for_an_empty_one(store):
    async with open_stores(store) as running:
        users = [name for name in PRESETS if store in STORES[name]]
        assert [list_entries(name) for name in users] == [[]] * len(users)
        await running[store].stop()
        for name in users:
            with pytest.raises((redis.ConnectionError, psycopg.OperationalError)):
                list_entries(name)
