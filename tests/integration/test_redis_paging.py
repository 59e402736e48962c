"""The paged reads of Redis: complete, bounded, and correct while jobs move."""

import random
from contextlib import asynccontextmanager
from itertools import chain
from unittest import mock

import pytest
import redis
from queuequake_queues.presets.reading import keyspace
from queuequake_queues.presets.reading.keyspace import Selector
from store_fixtures import open_store, run_in_trial_process

MEGABYTE = 1 << 20
OTHER_VERSIONS = [pytest.param(version, marks=pytest.mark.soak) for version in ("6.2", "8", "valkey 9")]
ALL_TYPES = [Selector(name) for name in ("string", "list", "set", "zset", "hash")]


@asynccontextmanager
async def open_redis(**changes):
    async with open_store("redis", {"save": ""}, **changes) as store:
        environment = store.build_environment(store.port)
        with mock.patch.dict("os.environ", environment), redis.from_url(environment["REDIS_URL"]) as client:
            yield store, client


def scan_pages(*selectors):
    for database in keyspace.open_databases():
        yield from database.scan_pages(*selectors)


def write_collections(client, values):
    client.rpush("list", *values)
    client.sadd("set", *values)
    client.zadd("zset", dict.fromkeys(values, 1))
    client.hset("hash", mapping=dict(enumerate(values)))


@pytest.mark.parametrize("version", [None, *OTHER_VERSIONS])
@pytest.mark.parametrize(("count", "max_size"), [(1, 1), (17, 100), (20_000, 10), (40, MEGABYTE)])
@run_in_trial_process
async def test_every_element_is_read_once_in_bounded_pages(count, max_size, version):
    generator = random.Random(count)
    values = [b"%d:" % index + generator.randbytes(generator.randint(0, max_size)) for index in range(count)]
    async with open_redis(version=version) as (_, client):
        write_collections(client, values)
        client.set(b"string\xff", b"".join(values[:9]))
        pages = list(scan_pages(*ALL_TYPES))
        from_tail = [item.value for item in chain(*scan_pages(Selector("list", from_tail=True)))]
    for key in ("list", "set", "zset", "hash"):
        assert sorted(item.value for item in chain(*pages) if item.key == key) == sorted(values)
    assert sorted(from_tail) == sorted(values)
    assert [item.value for item in chain(*pages) if item.type == "string"] == [b"".join(values[:9])]
    assert max(map(len, pages)) < 10_000
    assert max(sum(len(item.value) for item in page) for page in pages) < 20 * MEGABYTE


@pytest.mark.parametrize("from_tail", [False, True])
@run_in_trial_process
async def test_a_list_that_is_consumed_between_pages_loses_no_remaining_element(from_tail):
    async with open_redis() as (_, client):
        client.rpush("queue", *range(40_000))
        pop = client.lpop if from_tail else client.rpop
        found = set()
        for page in scan_pages(Selector("list", from_tail=from_tail)):
            found.update(item.value for item in page)
            pop("queue", 500)
        remaining = set(client.lrange("queue", 0, -1))
    assert 0 < len(remaining) < 39_000
    assert found >= remaining


@run_in_trial_process
async def test_a_job_that_moves_to_a_new_key_after_every_command_is_found():
    async with open_redis() as (_, client):
        client.mset({f"unrelated:{index}": 1 for index in range(5_000)})
        names = ["ready", "running"]
        client.rpush(names[0], "job")
        original_eval = redis.Redis.eval

        def eval_and_move(*arguments):
            reply = original_eval(*arguments)
            client.lmove(*names)
            names.reverse()
            return reply

        with mock.patch.object(redis.Redis, "eval", eval_and_move):
            for _ in range(4):
                assert {item.value for item in chain(*scan_pages(Selector("list")))} == {b"job"}


@run_in_trial_process
async def test_a_job_that_moves_from_an_unread_page_to_a_new_key_is_found():
    async with open_redis() as (_, client):
        client.rpush("ready", *range(20_000), "job")
        pages = scan_pages(Selector("list"))
        first_page = next(pages)
        client.lmove("ready", "running", "RIGHT", "LEFT")
        assert [item.key for item in chain(first_page, *pages) if item.value == b"job"] == ["running"]


@run_in_trial_process
async def test_find_searches_the_last_page_of_every_type():
    padding = [f"padding-{index}" for index in range(20_000)]
    async with open_redis() as (store, client):
        write_collections(client, [*padding, "a1b2c3d4-1", '{"id":7}'])
        # The name spans two chunks of the string.
        client.set("string", b" " * (MEGABYTE - 4) + b"a1b2c3d4-2")
        for value in [*padding[:100], "a1b2c3d4-3"]:
            client.xadd("stream", {"value": value})
        found = await store.find_keys(["a1b2c3d4-1", "a1b2c3d4-2", "a1b2c3d4-3", "a1b2c3d4-4", "7", "a1b2"])
    collections = ["hash hash", "list list", "set set", "zset zset"]
    assert {name: sorted(locations) for name, locations in found.items()} == {
        "a1b2c3d4-1": collections,
        "7": collections,
        "a1b2c3d4-2": ["string string"],
        "a1b2c3d4-3": ["stream stream"],
    }
