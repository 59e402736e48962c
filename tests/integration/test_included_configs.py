"""Included configuration files on real servers, whose own parsers are the reference."""

import random
import socket

import pytest
from queuequake.stores.postgres.config_file import PostgresConfigReader
from queuequake.stores.redis.config_file import RedisConfigReader
from queuequake.stores.redis.frames import FrameParser
from store_fixtures import connect_to_postgres, create_store, open_store, run_in_trial_process
from support import ROOT

EXAMPLES = ROOT / "tests/apps/server_config"


def generate_lines(fragments, count):
    generator = random.Random(1)
    return [b"".join(generator.choices(fragments, k=generator.randint(1, 5))) for _ in range(count)]


def try_parse_line(reader_type, line):
    try:
        return reader_type(ROOT).parse_line(line)
    except ValueError:
        return None


@run_in_trial_process
async def test_a_production_redis_file_loads():
    async with open_store(
        "redis", {"include": "redis.conf", "appendfsync": "no"}, directory=EXAMPLES
    ) as store:
        _, read_back, _ = await store.read_server_info()
    assert (read_back["save"], read_back["appendfsync"]) == ("900 1 60 10000", "no")
    assert (read_back["maxmemory"], read_back["maxmemory-policy"]) == (str(48 << 30), "allkeys-lru")
    assert "pubsub 16777216 4194304 30" in read_back["client-output-buffer-limit"]
    expected_names = "bind port requirepass dir logfile rename-command loadmodule"
    assert [change.name for change in store.setting_changes] == expected_names.split()


@run_in_trial_process
async def test_a_production_postgres_file_loads():
    async with open_store("postgres", {"include": "postgresql.conf"}, directory=EXAMPLES) as store:
        _, read_back, _ = await store.read_server_info()
    assert (read_back["synchronous_commit"], read_back["max_connections"]) == ("off", "200")
    replacements = {"shared_buffers": "256MB", "shared_preload_libraries": "pg_stat_statements"}
    assert replacements.items() <= read_back.items()
    omitted_names = """listen_addresses port ssl huge_pages archive_mode archive_command logging_collector
        lc_time app.jwt_secret"""
    assert {change.name: change.replacement for change in store.setting_changes} == (
        dict.fromkeys(omitted_names.split()) | replacements
    )


@pytest.mark.parametrize("name", ["redis", "postgres"])
@run_in_trial_process
async def test_the_distributed_sample_file_loads(name, tmp_path):
    (installed := create_store(name)).install_dependencies()
    if name == "redis":
        path = installed.binaries.prefix / "etc/redis.conf"
    else:
        # With every default uncommented.
        sample = (installed.binaries.prefix / "share/postgresql.conf.sample").read_text()
        lines = (line[1:] for line in sample.splitlines() if line[1:2].islower() and " = " in line)
        (path := tmp_path / "a.conf").write_text("\n".join(line for line in lines if "'...'" not in line))
    async with open_store(name, {"include": str(path)}) as store:
        assert len((await store.read_server_info())[1]) > 40


@run_in_trial_process
async def test_redis_splits_a_line_as_the_reader_does():
    # An inline command goes through the same function as a line of the file.
    fragments = [
        b'"',
        b'"',
        b"'",
        b"'",
        b" ",
        b" ",
        b"\t",
        b"\\",
        b"\\x41",
        b"\\x4",
        b"n",
        b"a",
        b"#",
        b"\xc3",
    ]
    async with open_store("redis") as store:
        for text in generate_lines(fragments, 1000):
            line = b'EVAL "return ARGV" 0 first ' + text
            with socket.create_connection(("127.0.0.1", store.port)) as client:
                client.sendall(line + b"\n")
                [(_, reply)] = FrameParser(inline=False).feed(client.recv(1024))
            tokens = try_parse_line(RedisConfigReader, line)
            assert (tokens and tokens[3:]) == (None if reply.is_error else reply.values), text


@run_in_trial_process
async def test_postgres_parses_a_line_as_the_reader_does():
    fragments = b"' ' ' = = a b.c . - + 1 0x e MB / : # \\ \\t \\101 \"".split() + [b" "] * 4
    lines = [b"my.name" + text for text in generate_lines(fragments, 3000)]
    async with open_store("postgres") as store, await connect_to_postgres(store) as connection:
        # One file for each line, since the server gives up on a file at its 100th error.
        for index, line in enumerate(lines):
            (store.primary.runtime.directory / f"line-{index}").write_bytes(line + b"\n")
        includes = "".join(f"include 'line-{index}'\n" for index in range(len(lines)))
        (store.primary.runtime.directory / "postgresql.conf").write_text(includes)
        cursor = await connection.execute("SELECT sourcefile, name, setting FROM pg_file_settings")
        rows = {int(path.rpartition("-")[2]): pair for path, *pair in await cursor.fetchall()}
    assert sum(name is not None for name, _ in rows.values()) > 100
    for index, line in enumerate(lines):
        expected = [part.encode() for part in rows[index]] if rows[index][0] else None
        assert try_parse_line(PostgresConfigReader, line) == expected, line
