"""Reading a user's redis.conf and postgresql.conf."""

import os
import pickle
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.stores import STORES
from queuequake.stores.postgres.config_file import PostgresConfigReader
from queuequake.stores.redis.config_file import RedisConfigReader, load_included_settings
from store_fixtures import create_store
from support import ROOT

EXAMPLES = ROOT / "tests/apps/server_config"


def load_store(directory, store_name, files, keys=None, **changes):
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return create_store(store_name, {"include": "a.conf", **(keys or {})}, directory=directory, **changes)


def get_parameters(store):
    return {
        name: value
        for name, value in store.build_launch_config().parameters.items()
        if name != "log_lock_waits"
    }


def get_changes(store):
    return {change.name: change.replacement for change in store.setting_changes}


@pytest.mark.parametrize(
    "content",
    [
        b"appendonly yes\n",
        b"appendonly yes",
        b"\xef\xbb\xbfappendonly yes\r\n",
        b"# caf\xe9 isn't UTF-8\n\n \tAppendOnly \t 'yes' \r\n",
        b'appendonly no\nappendonly "y\\x65s"\n',
    ],
)
def test_variants_of_a_redis_file_are_equal(tmp_path, content):
    store = load_store(tmp_path, "redis", {"a.conf": content})
    assert store.build_launch_config().arguments == ["--appendonly", "yes"]


@pytest.mark.parametrize(
    "content",
    [
        b"fsync = off\n",
        b"fsync off",
        b"\xef\xbb\xbffsync=off\r\n",
        b"# caf\xe9 isn't UTF-8\n\n \tFSync\t=\t'off'# comment\r\n",
        b"fsync = on\nfsync 'o\\146f'\n",
    ],
)
def test_variants_of_a_postgres_file_are_equal(tmp_path, content):
    assert get_parameters(load_store(tmp_path, "postgres", {"a.conf": content})) == {"fsync": "off"}


def test_redis_includes_are_read_in_order_and_keys_win(tmp_path):
    files = {
        "a.conf": "hz 1\nsave 1 1\ninclude d/*.conf\ninclude none/*.conf\ntimeout 1\nmaxclients 50",
        "d/2.conf": "hz 3\ntimeout 3\ninclude b.conf",
        "d/1.conf": "hz 2",
        "d/.hidden.conf": "databases 1",
        "b.conf": "save 2 2",
    }
    store = load_store(tmp_path, "redis", files, {"maxclients": "60"})
    expected = "--hz 3 --save 1 1 --save 2 2 --timeout 1 --maxclients 60"
    assert store.build_launch_config().arguments == expected.split()
    assert [(change.name, change.location) for change in store.setting_changes] == [("include", "a.conf:4")]


def test_postgres_includes_are_read_in_order_and_keys_win(tmp_path):
    files = {
        "a.conf": "a.a=1\ninclude_dir 'd'\ninclude_if_exists 'none'\nshared_buffers=9GB\na.c=1",
        "d/b.conf": "a.a=3\na.c=3\nINCLUDE 'nested'",
        "d/B.conf": "a.a=2",
        "d/nested": "a.b=4",
        "d/.hidden.conf": "a.d=1",
        "d/old.conf.bak": "a.d=1",
    }
    store = load_store(tmp_path, "postgres", files, {"shared-buffers": "1GB"})
    assert get_parameters(store) == {"a.a": "3", "a.b": "4", "a.c": "1", "shared_buffers": "1GB"}
    assert get_changes(store) == {"include_if_exists": None}


@pytest.mark.parametrize(
    ("store_name", "files", "message"),
    [
        ("redis", {}, "redis.include: cannot include .*a.conf: No such file"),
        ("redis", {"a.conf": "\ninclude b.conf"}, "a.conf:2: cannot include .*b.conf: No such file"),
        ("redis", {"a.conf": "include ."}, "a.conf:1: .*not a regular file"),
        ("redis", {"a.conf": "include a b"}, "a.conf:1: include takes one path"),
        ("redis", {"a.conf": "include b", "b": "include ./a.conf"}, "b:1: .*cycle: a.conf -> b -> a.conf"),
        ("redis", {"a.conf": 'requirepass "hunter22'}, "a.conf:1: unbalanced quotes"),
        ("redis", {"a.conf": 'requirepass "hunter22"x'}, "a.conf:1: unbalanced quotes"),
        ("redis", {"a.conf": "requirepass=hunter22"}, "a.conf:1: not a directive"),
        ("redis", {"a.conf": 'hz "1\\ndir /"'}, "a.conf:1: .*control character"),
        ("redis", {"a.conf": "hz 1 --dir /"}, "a.conf:1: .*starts with --"),
        ("redis", {"a.conf": b"hz \xff"}, "a.conf:1: .*not UTF-8"),
        ("redis", {"a.conf": "hz 1".encode("utf-16")}, "a.conf:1: .*UTF-16"),
        ("redis", {"a.conf": "include b\n" * 1000, "b": ""}, "a.conf:1000: .*1,000 included files"),
        ("redis", {"a.conf": "include b\n" * 2, "b": "#" * 600_000}, "a.conf:2: .*1 MiB"),
        ("postgres", {"a.conf": "include_dir 'd'"}, "a.conf:1: cannot include .*d: No such file"),
        ("postgres", {"a.conf": "include ''"}, "a.conf:1: include takes a path"),
        ("postgres", {"a.conf": "include_dir '.'"}, "a.conf:1: .*cycle"),
        ("postgres", {"a.conf": "\n\na.password = 'hunter22"}, "a.conf:3: syntax error"),
        ("postgres", {"a.conf": "work_mem = 4 MB"}, "a.conf:1: syntax error"),
        ("postgres", {"a.conf": "fsync"}, "a.conf:1: syntax error"),
        (
            "postgres",
            {"a.conf": "include '0'", **{str(index): f"include '{index + 1}'" for index in range(11)}},
            "9:1: .*limit of 10",
        ),
    ],
)
def test_an_error_names_the_file_and_line_and_no_value(tmp_path, store_name, files, message):
    with pytest.raises(BadInput, match=f"^{message}") as raised:
        load_store(tmp_path, store_name, files)
    assert "hunter22" not in str(raised.value)


def test_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.conf")
    with pytest.raises(BadInput, match="not a regular file"):
        load_store(tmp_path, "redis", {})


@pytest.mark.parametrize(("store_name", "name"), [("redis", "redis.conf"), ("postgres", "postgresql.conf")])
def test_a_store_keeps_no_secret_of_the_file(store_name, name):
    assert "correct-horse" in (EXAMPLES / name).read_text()
    assert b"correct-horse" not in pickle.dumps(
        create_store(store_name, {"include": name}, directory=EXAMPLES)
    )


@pytest.mark.parametrize(
    ("value", "expected"),
    [("64GB", "256MB"), ("'1 TB'", "256MB"), ("1000000", "256MB"), ("0x100000", "256MB"), ("32768", "32768")],
)
def test_shared_buffers_is_lowered(tmp_path, value, expected):
    store = load_store(tmp_path, "postgres", {"a.conf": f"shared_buffers = {value}"})
    assert get_parameters(store) == {"shared_buffers": expected}
    assert get_changes(store) == ({} if value == expected else {"shared_buffers": expected})


@pytest.mark.parametrize(
    ("value", "fills_memory", "expected"),
    [("48GB", False, "48GB"), ("48GB", True, "64mb"), ("8m", True, "8m")],
)
def test_maxmemory_is_lowered_only_if_a_fault_fills_it(tmp_path, value, fills_memory, expected):
    store = load_store(tmp_path, "redis", {"a.conf": f"maxmemory {value}"}, fills_memory=fills_memory)
    assert store.build_launch_config().arguments == ["--maxmemory", expected]


@pytest.mark.parametrize("topology", [{}, {"replica": {}}])
@pytest.mark.parametrize(
    ("store_name", "line"),
    [("redis", "min-replicas-to-write 1"), ("postgres", "synchronous_standby_names '*'")],
)
def test_waiting_for_a_replica_is_kept_only_with_one(tmp_path, store_name, line, topology):
    store = load_store(tmp_path, store_name, {"a.conf": line}, topology=topology)
    assert list(get_changes(store)) == ([] if topology else line.split()[:1])


@pytest.mark.parametrize(("line", "expected"), [('hz 10\nnotify-keyspace-events ""', True), ("hz 50", False)])
def test_default_cron_settings_allow_timer_slack(tmp_path, line, expected):
    assert load_store(tmp_path, "redis", {"a.conf": line}).tolerates_timer_slack == expected


@given(st.lists(st.binary(), min_size=1))
def test_redis_escapes_round_trip(arguments):
    quoted = (b'"%s"' % re.sub(rb"[^ a-z]", lambda byte: b"\\x%02x" % byte[0][0], each) for each in arguments)
    assert RedisConfigReader(ROOT).parse_line(b" ".join([b"name", *quoted])) == [b"name", *arguments]


@given(st.binary())
def test_postgres_escapes_round_trip(value):
    quoted = value.replace(b"\\", b"\\\\").replace(b"'", b"''").replace(b"\n", b"\\n")
    assert PostgresConfigReader(ROOT).parse_line(b"name = '%s' # '" % quoted) == [b"name", value]


FRAGMENTS = b"""include include_dir include_if_exists a.conf *.conf maxmemory shared_buffers lc_time save
    1e999 shared_preload_libraries = ' " \\ \\x \\0 \\377 # [ 9GB 0x . \xff \xef\xbb\xbf""".split()


@pytest.mark.parametrize("store_name", STORES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(
    parts=st.lists(st.sampled_from([*FRAGMENTS, *[b" "] * 8, b"\n", b"\r", b"\v"]) | st.binary(max_size=2))
)
def test_any_file_loads_or_is_rejected_with_its_line(tmp_path, store_name, parts):
    message = "a.conf:1: "
    try:
        load_store(tmp_path, store_name, {"a.conf": b"".join(parts)}, fills_memory=True)
    except BadInput as error:
        message = str(error)
    assert re.match(r"[^:]*a\.conf:\d+: ", message)


def test_every_risk_is_listed_and_the_first_explains_a_fault():
    included, _ = load_included_settings(
        create_store("redis", {"include": "redis.conf"}, directory=EXAMPLES).spec
    )
    read_back = {name: values[-1] for name, values in included.items()}
    assert [risk.reason for risk in STORES["redis"].list_setting_risks(read_back)] == [
        "replication is asynchronous",
        "appendfsync is everysec",
        "no-appendfsync-on-rewrite is yes",
        "maxmemory-policy is allkeys-lru",
    ]
    assert STORES["redis"].get_unsafe_faults(read_back)["power-loss"] == "appendfsync is everysec"
