"""Planted secrets reach no file of a run, and the files and commands that it writes still run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import build_list_app, run_cli

# Every secret contains the marker, which no encoding changes.
MARKER = "zq81xk27"
ENVIRONMENT = {
    "API_TOKEN": f'env/"{MARKER}" &1',
    "SIGNING_KEY": f"command-{MARKER}",
    "POSTGRES_PASSWORD": "postgres",
    "CACHE_PASSWORD": "worker",
    "ADMIN_PASSWORD": "queuequake",
    "QUEUE_PASSWORD": "running",
    "GIT_AUTHOR_NAME": "producer",
}
TYPED = {"STRIPE_KEY": f"typed-{MARKER}"}
OVERRIDDEN = {"MAIL_PASSWORD": f"override-{MARKER}"}
# Prints each secret in three encodings, one byte a write, and fails unless the app got the real values.
PRINT_SECRETS = """
import json, os, sys, urllib.parse
for value in [*map(os.environ.get, ("API_TOKEN", "STRIPE_KEY", "MAIL_PASSWORD")), sys.argv[1]]:
    assert "xk27" in value
    for byte in f"secret {value} {urllib.parse.quote(value)} {json.dumps(value)} of worker\\n".encode():
        os.write(2, bytes([byte]))
"""


def find_leaks(result):
    files = [path for path in result.output_directory.rglob("*") if path.is_file()]
    assert {"history.jsonl", "worker-1.log", "run.json", "report.html"} <= {path.name for path in files}
    return [path for path in files if MARKER.encode() in path.read_bytes()] + [result.output] * (
        MARKER in result.output
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        pytest.param(["sweep"], marks=pytest.mark.soak),
        pytest.param(["hunt", "--seed", "1", "--budget", "40s", "--only", "kill"], marks=pytest.mark.soak),
    ],
    ids=lambda arguments: arguments[0],
)
def test_no_file_has_a_secret_and_the_failure_can_be_repeated(tmp_path, arguments):
    (script := tmp_path / "print_secrets.py").write_text(PRINT_SECRETS)
    app = build_list_app("acks-early", lease="100ms")
    app["worker"] = f"{sys.executable} {script} '{ENVIRONMENT['SIGNING_KEY']}' && exec {app['worker']}"
    app["env"] |= TYPED
    scenario = {
        "redis": {},
        "app": app,
        "jobs": 3,
        "recover_within": "1s",
        "faults": [{"do": "kill", "target": "worker", "at": "before-effect"}],
    }
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(scenario))
    override = f"app.env.MAIL_PASSWORD={OVERRIDDEN['MAIL_PASSWORD']}"
    result = run_cli(*arguments, "shop.yaml", "--set", override, cwd=tmp_path, env=ENVIRONMENT)
    assert result.exit_code == 1, result.output
    assert find_leaks(result) == []
    log = next(path for path in result.output_directory.rglob("worker-1.log")).read_text()
    assert set(log.splitlines()) == {'secret *** *** "***" of worker'}

    case = next(case for case in result.result["cases"] if case["guarantee"] == "broken")
    assert case["repeat"].startswith("queuequake run ")
    assert "***" not in case["repeat"] + str(case["document"])
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    environment = os.environ | ENVIRONMENT | TYPED | OVERRIDDEN | {"PATH": path}
    repeated = subprocess.run(
        ["sh", "-c", case["repeat"]], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert repeated.returncode == 1, repeated.stdout + repeated.stderr


def test_a_password_that_is_a_key_of_the_scenario_leaves_a_written_file_valid(tmp_path):
    code = "import queuequake; queuequake.run({'queue': 'postgres', 'postgres': {}, 'jobs': 1}, out='out')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | ENVIRONMENT, check=True)
    (path,) = tmp_path.rglob("scenario.yaml")
    assert yaml.safe_load(path.read_text()) == {"queue": "postgres", "postgres": {}, "jobs": 1}
    assert [path for path in tmp_path.rglob("*.*") if "***" in path.read_text()] == []
