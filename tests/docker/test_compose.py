"""The shipped Dockerfile and Compose file, and those of `init --compose`, built on fake images."""

import json
import os
import shlex
import shutil
import subprocess

import fake_images
import pytest
from fake_images import run_docker
from network_support import Listener
from queuequake.stores.postgres.launch_config import resolve_postgres_binaries
from queuequake.stores.redis.launch_config import resolve_redis_binaries
from support import ROOT, run_cli

pytestmark = pytest.mark.usefixtures("check_no_leaks")
OWNER = os.geteuid() or 1234
# It needs neither a package nor queuequake, and shows which Python runs it.
APP = r"""
import os, socket, sys, urllib.request
assert sys.version_info[:2] == (3, 10)
stream = socket.create_connection((os.environ["REDIS_HOST"], int(os.environ["REDIS_PORT"]))).makefile("rw")

def call(command):
    print(command, file=stream, flush=True)
    def reply():
        line = stream.readline().strip()
        if line[0] == "*":
            return [reply() for _ in range(int(line[1:]))]
        return line[0] == "$" and stream.readline().strip()
    return reply()

if sys.argv[1] == "setup":
    socket.socket(socket.AF_UNIX).connect_ex("outside.sock")
if sys.argv[1] == "producer":
    for key in sys.stdin:
        call("LPUSH jobs " + key.strip())
        print("ok", key.strip(), flush=True)
while sys.argv[1] == "worker":
    urllib.request.urlopen(os.environ["QUEUEQUAKE_SINK"] + "/effect/" + call("BRPOP jobs 0")[1], b"").read()
if sys.argv[1] == "inspect":
    for key in call("LRANGE jobs 0 -1"):
        print(key, "ready")
"""
SCENARIO = """
name: old-python
app: {producer: python app.py producer, worker: python app.py worker, inspect: python app.py inspect}
redis: {}
recover_within: 2s
faults: [{do: kill, target: worker, at: before-effect, job: 3}]
expect: {lost: 1}
"""


@pytest.fixture
def project(tmp_path, engine):
    """An ordinary user's directory, and a `docker compose` in it whose cache already has the servers."""
    os.chown(tmp_path, OWNER, -1)
    servers = [
        fake_images.install_server(binaries(None))
        for binaries in (resolve_redis_binaries, resolve_postgres_binaries)
    ]
    # PostgreSQL looks for its files where it was installed, which QUEUEQUAKE_CACHE may have moved.
    mounts = sorted(
        {
            f"{prefix}:{mount_point}:ro"
            for prefix in servers
            for mount_point in (prefix, f"/var/cache/queuequake/{prefix.name}")
        }
    )
    extra = {"services": {"queuequake": {"volumes": mounts}}}
    (tmp_path / "compose.override.yaml").write_text(json.dumps(extra))
    yield tmp_path
    run_docker("compose", "down", "--volumes", "--rmi", "local", cwd=tmp_path)


def build_image(project, **arguments):
    run_docker(
        "compose", "build", *(f"--build-arg={name}={value}" for name, value in arguments.items()), cwd=project
    )


def run_in_compose(project, *args):
    run_docker("compose", "run", "--rm", "queuequake", "run", *args, cwd=project, stdin=subprocess.DEVNULL)
    [result] = project.glob("reports/runs/*/result.json")
    assert {path.stat().st_uid for path in (project / "reports").rglob("*")} == {OWNER}
    return json.loads(result.read_text())


def test_the_shipped_files_pass_core_with_its_power_cuts_and_hold_a_server(project):
    for name in ("Dockerfile", "compose.yaml", ".dockerignore", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    for name in ("harness", "queues", "scenarios"):
        shutil.copytree(ROOT / name, project / name, symlinks=True)
    shutil.copytree(fake_images.build_wheels(), project / "wheels")
    build_image(project, BASE=fake_images.build_python_image("3.15"), WHEELS="wheels", PACKAGES="")

    result = run_in_compose(project)
    assert result["status"] == "pass"
    assert any(f["do"] == "power-loss" and f["hit"] for case in result["cases"] for f in case["faults"])

    hold = "docker compose run --rm queuequake run kill-after-effect --case redis-stream --hold"
    with subprocess.Popen(
        hold.split(), cwd=project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as held:
        client = shlex.split(next(line for line in held.stdout if "docker exec" in line))
        try:
            assert run_docker("exec", *client[3:], "PING").strip() == "PONG"
        finally:
            run_docker("kill", "--signal", "INT", client[3])
            held.communicate()


def test_init_puts_the_harness_on_top_of_an_older_python_and_isolates_it(project):
    (project / ".python-version").write_text("3.10\n")
    (project / "app.py").write_text(APP)
    (project / "app.quake.yaml").write_text(SCENARIO)
    assert run_cli("init", "--compose", cwd=project).exit_code == 0
    assert "ARG BASE=python:3.10-slim" in (project / "Dockerfile").read_text()
    shutil.copytree(fake_images.build_wheels(), project / ".queuequake", dirs_exist_ok=True)
    build_image(project, BASE=fake_images.build_python_image("3.10"), MAMBA=fake_images.build_mamba_image())

    with Listener("unix", str(project / "outside.sock")) as listener:
        os.chown(listener.address, OWNER, -1)
        [case] = run_in_compose(project, "app.quake.yaml", "--set", "app.setup=python app.py setup")["cases"]
        assert listener.read_received() == []
    assert case["blocked"] == [{"address": "/work/outside.sock", "actor": "setup", "count": 1}]
    assert (case["status"], case["counts"]["lost"], case["clock"]["mode"]) == ("pass", 1, "virtual")
