import asyncio
import json
import os
import select
import signal
import subprocess
import sys
import time

import pytest
from fake_images import IMAGE_PREFIX, run_docker
from network_support import CLIENTS_DIRECTORY, Listener
from queuequake.errors import BadInput, Unavailable
from queuequake.platform import linux
from store_fixtures import (
    connect_to_postgres,
    open_store,
    query_scalar,
    run_in_trial_process,
    run_redis_command,
)
from support import COMMAND, build_list_app, run_cli, run_scenario

pytestmark = pytest.mark.usefixtures("server_images", "check_no_leaks")
ENDLESS = "{name: endless, queue: redis-stream, jobs: 100000, rate: 10}"


@pytest.fixture(autouse=True)
def use_fake_images(monkeypatch):
    monkeypatch.setenv("TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX", IMAGE_PREFIX)


def list_harness_containers():
    return run_docker("ps", "--all", "--quiet", "--filter", "label=queuequake.owner").split()


def start_endless_run(directory):
    """A run in progress, with its container up."""
    (directory / "endless.yaml").write_text(ENDLESS)
    # To the microsecond, or the last test's container could pass for this one's.
    since = f"--since={time.time():.6f}"
    events = ["docker", "events", since, "--filter=event=start", "--filter=label=queuequake.owner"]
    with subprocess.Popen(events, stdout=subprocess.PIPE) as starts:
        run = subprocess.Popen(
            [*COMMAND, "run", "endless.yaml", "--runtime", "docker"],
            cwd=directory,
            # A shell's background job, as under .ci/with-docker, would inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        starts.stdout.readline()
        starts.kill()
    return run


def test_core_passes_except_that_power_loss_points_to_compose(tmp_path):
    result = run_cli("run", "core", "--runtime", "docker", cwd=tmp_path, timeout=900)
    power_loss_cases = [
        case for case in result.result["cases"] if any(f["do"] == "power-loss" for f in case["faults"])
    ]
    other_cases = [case for case in result.result["cases"] if case not in power_loss_cases]
    assert power_loss_cases
    assert all(
        case["status"] == "inconclusive" and "compose" in case["reason"] for case in power_loss_cases
    ), result.output
    assert {case["status"] for case in other_cases} == {"pass"}, result.output
    assert {event["filesystem"] for event in result.read_events("serving")} == {"Docker volume"}


@pytest.mark.parametrize("fault", ["stop", "kill"])
@run_in_trial_process
async def test_postgres_keeps_its_data_and_its_loopback_port(fault):
    async with open_store("postgres", runtime="docker") as store:
        await query_scalar(store, "CREATE TABLE jobs AS SELECT 'kept' AS key")
        await getattr(store, fault)()
        await store.start()
        assert await query_scalar(store, "TABLE jobs") == "kept"
        ports = json.loads(
            run_docker("inspect", "--format", "{{json .NetworkSettings.Ports}}", *list_harness_containers())
        )
        assert ports == {"5432/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(store.port)}]}
        client = store.get_client_command().replace("-it", "-i")
        assert b"kept" in subprocess.check_output(client, shell=True, input=b"TABLE jobs")


@run_in_trial_process
async def test_a_freeze_reaches_the_sessions_that_are_already_open():
    async with (
        open_store("postgres", runtime="docker") as store,
        await connect_to_postgres(store) as connection,
    ):
        thaw = await store.freeze()
        query = asyncio.ensure_future(connection.execute("SELECT 1"))
        assert not (await asyncio.wait([query], timeout=0.2))[0]
        await thaw()
        await query


@run_in_trial_process
async def test_redis_takes_settings_and_the_image_must_be_the_version_asked_for():
    async with open_store("redis", {"appendonly": "yes"}, runtime="docker") as store:
        await run_redis_command(store, "SET", "key", "kept")
        await store.freeze()
        await store.kill()
        await store.start()
        assert await run_redis_command(store, "GET", "key") == "kept"
    with pytest.raises(BadInput, match="sometimes"):
        async with open_store("redis", {"appendfsync": "sometimes"}, runtime="docker"):
            pass
    with pytest.raises(Unavailable, match=r"asks for Redis 8, but the server is Redis 7\.4"):
        async with open_store("redis", runtime="docker", version="8", image="redis:7.4"):
            pass


def test_an_app_reaches_the_published_port_and_nothing_else(tmp_path):
    with Listener("tcp") as listener:
        app = build_list_app(setup=f"{sys.executable} {CLIENTS_DIRECTORY}/client.py tcp={listener.address}")
        run = run_scenario(tmp_path, {"redis": {}, "jobs": 3, "app": app}, "--runtime", "docker")
        assert (run.exit_code, listener.read_received()) == (0, []), run.output
    assert run.case["blocked"] == [{"address": listener.address, "actor": "setup", "count": 1}]


def test_a_replica_points_to_compose(tmp_path):
    result = run_scenario(
        tmp_path, "{name: r, queue: redis-stream, topology: {replica: {}}}", "--runtime", "docker"
    )
    assert result.exit_code == 3
    assert "compose" in result.case["reason"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_removes_its_containers(tmp_path, signal_number):
    run = start_endless_run(tmp_path)
    [launcher] = linux.list_children(run.pid)
    pidfd = linux.pidfd_open(launcher)
    run.send_signal(signal_number)
    run.wait(120)
    assert select.select([pidfd], [], [], 60)[0]
    os.close(pidfd)
    assert not list_harness_containers()


def test_the_next_run_removes_the_container_of_a_trial_that_was_killed(tmp_path):
    run = start_endless_run(tmp_path)
    [launcher] = linux.list_children(run.pid)
    os.kill(*linux.list_children(launcher), signal.SIGKILL)
    assert run.wait(120) == 3
    assert list_harness_containers()
    assert run_cli("setup", "endless.yaml", "--runtime", "docker", cwd=tmp_path).exit_code == 0
    assert not list_harness_containers()
