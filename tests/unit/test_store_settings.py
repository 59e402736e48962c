import socket
import zipfile
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.platform.runtimes.compose import build_compose_starter
from queuequake.stores import STORES
from queuequake.stores.key_search import KeySearch
from store_fixtures import create_store
from support import run_cli


@pytest.mark.parametrize(
    ("store", "store_settings", "changes", "message"),
    [
        ("redis", {"bind": "0.0.0.0"}, {}, "redis.bind cannot be set"),
        ("redis", {"replicaof": "elsewhere 6379"}, {}, "topology"),
        ("redis", {"maxmemory": "1mb --dir /"}, {}, "second directive"),
        ("redis", {"maxmemory": "1mb\ndir /"}, {}, "one line"),
        ("redis", {"dir /x": "y"}, {}, "not the name of a setting"),
        ("redis", {"save": "'900 1"}, {}, "quotation"),
        ("redis", {}, {"topology": {"replica": {"port": "6380"}}}, "topology.replica.port"),
        ("redis", {}, {"topology": {"sentinel": {"down-after": "1"}}}, "down-after-milliseconds"),
        ("redis", {}, {"topology": {"sentinel": {"failover-timeout": "2s"}}}, "whole number"),
        ("redis", {}, {"version": "5"}, r"6\.2"),
        ("redis", {}, {"version": "newest"}, r"6\.2"),
        ("redis", {}, {"runtime": "podman"}, "docker"),
        ("postgres", {"data-directory": "/"}, {}, "cannot be set"),
        ("postgres", {"hba_file": "/x"}, {}, "cannot be set"),
        ("postgres", {"synchronous_standby_names": "*"}, {}, "needs a standby"),
        ("postgres", {"synchronous_standby_names": "2 (a, b)"}, {"topology": {"replica": {}}}, "2 standbys"),
        ("postgres", {"wal_sync_method": "'Open_Sync'"}, {"simulate_disk": True}, "cannot see"),
        ("postgres", {}, {"topology": {"pooler": {"listen_addr": "*"}}}, "cannot be set"),
        ("postgres", {}, {"version": "13"}, "14"),
    ],
)
def test_invalid_settings_are_rejected_before_any_server_starts(store, store_settings, changes, message):
    with pytest.raises(BadInput, match=message):
        create_store(store, store_settings, **changes)


@pytest.mark.parametrize(
    ("store", "version", "image"),
    [
        ("redis", None, "redis:7.4"),
        ("redis", "redis 8", "redis:8"),
        ("redis", "valkey 9", "valkey/valkey:9"),
        ("redis", "valkey", "valkey/valkey:latest"),
        ("postgres", None, "postgres:17"),
        ("postgres", "postgresql 16.4", "postgres:16.4"),
    ],
)
def test_a_version_names_its_official_image(store, version, image):
    assert create_store(store, version=version).build_launch_config().build_container_spec().image == image


@pytest.mark.parametrize("store", STORES.values())
def test_a_store_that_the_trial_lacks_has_an_address_where_nothing_can_listen(store):
    absent = store.build_environment(0)
    assert absent.keys() == store.build_environment(1234).keys()
    url = urlsplit(next(iter(absent.values())))
    # Clients take port 0 for their default.
    assert url.port
    with socket.create_server(("127.0.0.1", 0)) as own, pytest.raises(OSError, match="unreachable"):
        socket.create_connection((url.hostname, own.getsockname()[1]))


@settings(derandomize=True)
@given(st.sets(st.integers(1, 200)), st.sets(st.integers(1, 200)), st.sampled_from([b" ", b"\xa9", b'","']))
def test_a_search_finds_exactly_the_keys_that_are_there(searched, present, separator):
    search = KeySearch([f"k3f-{number}" for number in searched])
    search.scan_data("here", separator.join(b"k3f-%d" % number for number in present))
    assert search.locations == {f"k3f-{number}": ["here"] for number in searched & present}


def test_a_missing_docker_engine_is_reported(tmp_path):
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    result = run_cli("run", "redis-restart", "--runtime", "docker", cwd=tmp_path, env=env)
    assert result.exit_code == 3
    assert "no Docker engine answers" in result.output


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({"package.json": "{}", ".nvmrc": "v20.1.0"}, ["ARG BASE=node:20-slim"]),
        (
            {"requirements.txt": "", ".python-version": "3.9.1"},
            ["python:3.9-slim", "-r /tmp/app/requirements.txt"],
        ),
        (
            {"pyproject.toml": "[project]\ndependencies = ['rq>=2', 'huey']"},
            ["python:3.15-slim", "'rq>=2' huey"],
        ),
    ],
)
def test_the_compose_starter_builds_on_what_the_project_uses(tmp_path, files, lines):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    dockerfile = build_compose_starter(tmp_path).files["Dockerfile"].decode()
    assert [line for line in lines if line not in dockerfile] == []


@pytest.mark.parametrize("text", ['project = "shop"', 'project.dependencies = "celery"', "project = ["])
def test_the_compose_starter_refuses_a_malformed_pyproject(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(BadInput, match=r"cannot read pyproject\.toml"):
        build_compose_starter(tmp_path)


def test_the_compose_starter_does_not_overwrite_project_files(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM mine")
    (tmp_path / "docker-compose.yml").write_text("services: {}")
    first = build_compose_starter(tmp_path)
    assert first.command == "docker compose -f compose.queuequake.yaml run --rm queuequake"
    assert b"dockerfile: queuequake.Dockerfile" in first.files["compose.queuequake.yaml"]
    for name, content in first.files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert build_compose_starter(tmp_path) == first
    [wheel] = tmp_path.glob(".queuequake/*.whl")
    assert "queuequake/catalog/core/redis-restart.yaml" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.parametrize(("policy", "at_risk"), [("always", False), ("everysec", True), ("no", False)])
def test_only_everysec_can_lose_an_acknowledged_write_to_a_kill(policy, at_risk):
    read_back = {
        "appendonly": "yes",
        "appendfsync": policy,
        "no-appendfsync-on-rewrite": "no",
        "maxmemory": "0",
    }
    assert ("kill" in STORES["redis"].get_unsafe_faults(read_back)) == at_risk
