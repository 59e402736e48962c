"""Secrets are masked in every form, and nothing else is."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from string import Template
from unittest.mock import patch
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake import limits
from queuequake.execute.run import write_scenario
from queuequake.history.events import StoreInspected
from queuequake.platform.logs import ProcessLog
from queuequake.platform.scenario_secrets import mask_command, mask_scenario
from queuequake.platform.secrets import SecretSet, get_secrets
from queuequake.scenario.load import load_scenario_file
from queuequake.scenario.tree import to_python
from queuequake.trial.recorder import Recorder

TOKEN = "s3cr3t/p@ss \"w'ord\\é&+=9"
ENCODERS = (
    str,
    quote,
    quote_plus,
    lambda text: quote(text, safe="").replace("%2F", "%2f"),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    lambda text: repr(text.encode())[2:-1],
)
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def create_secret_set(**environment):
    secrets = SecretSet()
    secrets.add_environment(environment)
    return secrets


@pytest.fixture(autouse=True)
def process_secrets():
    environment = {"PATH": os.environ["PATH"], "API_TOKEN": TOKEN, "POSTGRES_PASSWORD": "postgres"}
    get_secrets.cache_clear()
    with patch.dict(os.environ, environment, clear=True):
        yield
    get_secrets.cache_clear()


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        *(
            (name, "zq81-xk27", "zq81-xk27")
            for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "stripeApiKey")
        ),
        ("DB_PASS", "sunflower", "sunflower"),
        ("DB_PASS", "very-secret-token", "very-secret-token"),
        ("SLACK_WEBHOOK_URL", "https://hooks.test/T1/zq81", "https://hooks.test/T1/zq81"),
        ("BROKER", "amqp://app:zq81%40xk27@broker.test/", "zq81@xk27"),
        ("BROKER", "amqp://app:zq81@xk27@broker.test/", "zq81@xk27"),
        ("SENTRY_DSN", "https://zq81xk27@sentry.test/1", "zq81xk27"),
        ("CONNINFO", "host=db.test password='zq81 xk27'", "zq81 xk27"),
        ("FEED", "https://feed.test/?page=1&access_token=zq81xk27", "zq81xk27"),
        ("OPTIONS", "--verbose --api-key zq81xk27", "zq81xk27"),
        ("PRIVATE_KEY", "zq81xk27first\nzq81xk27second\n", "zq81xk27second"),
    ],
)
def test_a_secret_is_masked(name, value, secret):
    assert create_secret_set(**{name: value}).mask(f"got {secret}.") == "got ***."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSH_AUTH_SOCK", "/tmp/ssh-zq81/agent.27"),
        ("KEYBOARD", "dvorak-intl"),
        ("GIT_AUTHOR_NAME", "Zoe Quimby"),
        ("TOKENIZERS_PARALLELISM", "zq81xk27"),
        ("POSTGRES_HOST_AUTH_METHOD", "scram-sha-256"),
        ("ROUTING_KEY", "orders.eu1"),
        ("AUTH_URL", "https://auth.test/login"),
        ("REDIS_DSN", "redis://localhost:6379/0"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
        ("PWD", "/srv/zq81xk27"),
        ("USE_AUTH", "enabled"),
        *(
            ("DB_PASSWORD", word)
            for word in ("postgres", "worker", "worker-1", "queuequake", "before-effect")
        ),
        ("DB_PASSWORD", "100000"),
    ],
)
def test_ordinary_text_is_unchanged(name, value):
    text = f'{value}: {{"key": "{value}"}}, authentication failed for user "{value}"'
    assert create_secret_set(**{name: value}).mask(text) == text


def test_an_ordinary_word_is_masked_where_it_is_a_credential():
    secrets = create_secret_set(POSTGRES_USER="zebrashop", POSTGRES_PASSWORD="zebrashop", API_TOKEN="a1b2")
    text = 'db://zebrashop:{0}@h/zebrashop password={0} {{"POSTGRES_PASSWORD": "{0}"}} API_TOKEN={1} a1b2'
    assert secrets.mask(text.format("zebrashop", "a1b2")) == text.format("***", "***")


def test_overlapping_secrets_leave_no_remainder():
    assert create_secret_set(A_TOKEN="zq81xk27", B_TOKEN="xk27mm55").mask("<zq81xk27mm55>") == "<***>"


@seeded
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12), st.sampled_from(ENCODERS))
def test_any_secret_is_masked_in_each_encoding(middle, encode):
    value = f"zq81xk{middle}27mm55"
    assert create_secret_set(API_TOKEN=value).mask(f"<{encode(value)}>") == "<***>"


@seeded
@given(st.dictionaries(st.text(), st.text()), st.text())
def test_arbitrary_variables_and_commands_raise_nothing(variables, command):
    get_secrets.cache_clear()
    masked = mask_scenario({"app": {"env": variables, "worker": command}}).document
    assert masked["app"]["env"].keys() == variables.keys()


PIECES = [
    *((encode(TOKEN).encode(), b"***") for encode in ENCODERS),
    (b" password=postgres ", b" password=*** "),
    *((text, text) for text in (b"\n", b" postgres ", b"\xff", "é".encode(), b"." * 300, b"s3cr3t ")),
]


@seeded
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=30), st.randoms(use_true_random=True))
def test_a_log_is_the_same_however_the_output_is_split(pieces, generator):
    data, expected = (b"".join(column) for column in zip(*pieces, strict=True))
    with tempfile.TemporaryDirectory() as directory:
        log = ProcessLog(Path(directory, "worker.log"))
        while data:
            size = generator.choice([1, 7, 50, 700])
            log.write(data[:size])
            data = data[size:]
        assert log.path.read_bytes() == expected
        assert "p@ss" not in log.get_tail()


def test_a_log_that_is_cut_at_its_limit_has_no_part_of_a_secret(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 10)
    log = ProcessLog(tmp_path / "worker.log")
    log.write(f"first line\n{TOKEN[:9]}".encode())
    log.write(f"{TOKEN[9:]}\n".encode())
    assert log.path.read_text().startswith("first line\n\n[the log is cut")
    assert log.get_tail() == "first line\n***"


@pytest.mark.parametrize(
    "template", ["printf %s a{}b", "printf %s 'a{}b'", 'printf %s "a{}b"', "printf %s a\\'{}"]
)
def test_a_masked_command_does_the_same(template, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "zq81xk27")
    command = template.format("zq81xk27")
    masked = mask_command(command)
    assert "zq81" not in masked
    assert subprocess.check_output(["sh", "-c", masked]) == subprocess.check_output(["sh", "-c", command])


def test_a_quoted_argument_is_masked_and_restored():
    masked = mask_command(shlex.join(["printf", "%s", f"app.env.X={TOKEN}"]))
    assert "s3cr3t" not in masked
    assert subprocess.check_output(["sh", "-c", masked], text=True) == f"app.env.X={TOKEN}"


def test_a_written_scenario_has_references_and_is_otherwise_unchanged(tmp_path):
    variables = {"COPY": f"x{TOKEN}", "PGPASSWORD": "zq81xk27", "PIN_SECRET": "a1b2", "DB_PASS": "postgres"}
    variables |= {"BROKER": "amqp://app:mm55nn66@broker.test", "MY_TOKEN": "$API_TOKEN", "UNSET": None}
    document = {
        "postgres": {},
        "requires": {"pip": ["https://app:kk11jj22@index.test/a.whl"]},
        "faults": [{"do": "exec", "target": "postgres", "sql": "UPDATE jobs SET token=lease_token"}],
        "cases": {"a": {"app": {"worker": "psql -U postgres", "env": variables}}},
    }
    path = write_scenario(tmp_path / "scenario.yaml", document)
    written = to_python(load_scenario_file(path).tree)
    assert path.read_text().splitlines()[:2] == [
        "# Secrets are read from these environment variables: "
        "API_TOKEN, APP_PGPASSWORD, BROKER_SECRET, PIN_SECRET",
        "# Replace *** with the secret under these keys: requires",
    ]
    assert written["requires"] == {"pip": ["https://app:***@index.test/a.whl"]}
    assert (written["postgres"], written["faults"]) == ({}, document["faults"])
    app = written["cases"]["a"]["app"]
    environment = {
        "API_TOKEN": TOKEN,
        "APP_PGPASSWORD": "zq81xk27",
        "BROKER_SECRET": "mm55nn66",
        "PIN_SECRET": "a1b2",
    }
    expanded = {name: value and Template(value).substitute(environment) for name, value in app["env"].items()}
    assert (app["worker"], expanded) == ("psql -U postgres", variables | {"MY_TOKEN": TOKEN})


def test_any_text_of_a_history_is_masked(tmp_path):
    def make_event(text):
        return StoreInspected(0.5, held={text: "ready", "postgres": "dead"}, committed=[text])

    with (path := tmp_path / "history.jsonl").open("wb") as file:
        Recorder(file, on_write_error=pytest.fail).record_event(make_event(TOKEN))
    assert msgspec.json.decode(path.read_bytes(), type=StoreInspected) == make_event("***")
