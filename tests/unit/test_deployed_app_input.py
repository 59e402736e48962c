"""The keys of a deployed app: their errors, their parsers, and the drafts of `init --from`."""

import json
from email.message import EmailMessage
from urllib.parse import parse_qs, unquote

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.plan.cases import plan_scenario
from queuequake.plan.targets import list_targets
from queuequake.scenario.effect_sources import parse_http_source
from queuequake.scenario.load import load_scenario_file, load_scenario_mapping
from queuequake.scenario.model import RequestSpec
from queuequake.scenario.procfile import parse_procfile
from queuequake.trial.actors.http_producer import build_request
from queuequake.trial.http import find_ref
from queuequake.trial.providers.smtp import read_mail_text
from support import run_cli

SCENARIO = """\
app:
  processes: {web: serve, worker: {command: work, count: 2}, beat: tick}
  request: {to: web, json: {email: "{key}", amount: 1999, zip: "01234", code: "7", gift: true, note: null}}
  effects:
    charge: {http: "POST https://pay.example.test/v1/charges", reply: {id: 1}}
    ledger: {sql: SELECT 1}
postgres: {}
"""


def plan_text(directory, text):
    (directory / "s.yaml").write_text(text)
    return plan_scenario(load_scenario_file(directory / "s.yaml"))[0].setup


def test_a_json_body_keeps_its_types_in_a_written_scenario(tmp_path):
    setup = plan_text(tmp_path, SCENARIO)
    expected = {"email": "{key}", "amount": 1999, "zip": "01234", "code": "7", "gift": True, "note": None}
    assert json.loads(setup.case.app.request.json) == expected
    assert plan_scenario(load_scenario_mapping(setup.document))[0].setup.case.app == setup.case.app


def test_worker_covers_every_process_but_the_producer(tmp_path):
    setup = plan_text(tmp_path, SCENARIO)
    targets = {name: target.actor_names for name, target in list_targets(setup.actors, setup.stores).items()}
    assert targets["worker"] == targets["workers"] == ("worker-1", "worker-2", "beat-1")
    assert (targets["producer"], targets["web"], targets["beat"]) == (("web-1",), ("web-1",), ("beat-1",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("to: web", "to: wbe", r":3: .*process 'wbe'.*'web'"),
        ("beat:", "redis:", ":2: a process cannot be named 'redis'"),
        ('"{key}"', "x", ":3: app.request: nothing would tell its jobs apart"),
        ("to: web", "to: web, headers: {'a b': c}", ":3: .*'a b' is not a valid header"),
        ("to: web", 'to: web, headers: {a: "b\\r\\nc: d"}', ":3: .*'a' is not a valid header"),
        ("POST https", "POST ftp", ":5: http: write a method and a URL"),
        ("reply:", "sql: x, reply:", ":5: the effect 'charge' takes one source"),
        ("SELECT 1", "SELECT 1, ref: id", ":6: the effect 'ledger' cannot have `ref`"),
        (
            "sql: SELECT 1",
            "http: 'https://pay.example.test:443/v1/charges/'",
            ":5: .*same source as 'ledger'",
        ),
        ("sql: SELECT 1", "smtp: 'mail:25', ref: '('", ":6: .*not a regular expression"),
        ("postgres: {}", "redis: {}", ":6: `sql` needs the store"),
        ("postgres: {}", "postgres: {}\nsink: plain", ":8: `sink` does not apply"),
        ("postgres: {}", "postgres: {}\njobs: {count: 1, delay: 1s}", r":3: .*put \{delay\} into"),
        (
            "postgres: {}",
            "postgres: {}\njobs: {count: 1, fail: 1, effect: chrage}",
            ":8: .*'chrage'.*'charge'",
        ),
        (
            "postgres: {}",
            "postgres: {}\njobs: {count: 1, fail: 1, effect: ledger}",
            ":8: the harness cannot see",
        ),
        ("  effects:", "  allow: ['*']\n  effects:", ":4: the effect 'charge' cannot be intercepted"),
        ("  effects:", "  checks: {a: {}}\n  effects:", ":4: the check 'a' takes either"),
        ("  effects:", "  worker: work\n  effects:", "either `processes` or `worker"),
        (
            "{web: serve, worker: {command: work, count: 2}, beat: tick}",
            "Nofile",
            ":2: .*cannot read the Procfile",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=message):
        plan_text(tmp_path, SCENARIO.replace(old, new))


def test_a_procfile_is_read_as_people_save_it():
    data = b"\xef\xbb\xbf# app\r\nWeb:  serve -p $PORT \r\n\r\n  worker : a: b\r\n"
    assert parse_procfile(data, "Procfile") == {"web": "serve -p $PORT", "worker": "a: b"}


@pytest.mark.parametrize("data", [b"web: a\nworker", b"web: a\nWEB: b", b"web: a\nb:", b"web: a\nb: \xff"])
def test_a_malformed_procfile_is_refused_with_its_line(data):
    with pytest.raises(BadInput, match=r"^Procfile:2: "):
        parse_procfile(data, "Procfile")


@given(st.binary() | st.text("ab: #\r\n\t-\0").map(str.encode))
def test_fuzzed_procfiles_parse_or_are_refused(data):
    try:
        commands = parse_procfile(data, "Procfile")
    except BadInput:
        return
    assert all(name and command and "\n" not in command for name, command in commands.items())


@given(st.sampled_from(["", "POST http://", "https://a"]), st.text() | st.text("a1.:/[]{}*@ ref%"))
def test_fuzzed_http_sources_parse_or_are_refused(prefix, text):
    try:
        source = parse_http_source(prefix + text)
    except ValueError:
        return
    assert 0 < source.address.endpoint.port < 65536


def test_a_path_pattern_captures_the_ref():
    source = parse_http_source("put https://API.example.test/*/orders/{ref}/ship")
    assert source.match_request("PUT", "/v2/orders/17/ship/")["ref"] == "17"
    assert not source.match_request("POST", "/v2/orders/17/ship")
    assert not source.match_request("PUT", "/v2/orders/17/ship/more")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'{"a": [{"id": 12345678901234567890}]}', "12345678901234567890"),
        (b"x=1&a%5B0%5D%5Bid%5D=7", "7"),
        (b'{"a": [{"id": null}]}', None),
        (b'{"a": {"id": 1}}', None),
    ],
)
def test_a_ref_is_found_in_json_and_in_a_form(body, expected):
    assert find_ref(body, "a.0.id") == expected


@given(st.binary(), st.text("a0.", min_size=1))
@example(b"[" * 100_000, "a")
def test_fuzzed_bodies_give_a_ref_or_none(body, path):
    assert find_ref(body, path) != ""


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_a_value_stays_text_wherever_it_is_filled_in(key):
    spec = RequestSpec(
        to="web", path="/a/{key}", headers={"X": "{key}"}, json='["{key}", "<{key}>", "{delay}"]'
    )
    head, body = build_request(spec, 1, {"key": key, "delay": 1.5})
    assert json.loads(body) == [key, f"<{key}>", 1.5]
    assert [unquote(part) for part in head.target.decode().split("/")] == ["", "a", key]
    assert unquote(dict(head.headers)[b"x"].decode()) == key
    _, body = build_request(RequestSpec(to="web", form={"k": "{key}"}), 1, {"key": key})
    assert parse_qs(body.decode()) == {"k": [key]}


def test_a_mail_is_decoded_before_it_is_searched():
    message = EmailMessage()
    message["Subject"] = "Re\u00e7u 17"
    message.set_content("for kabc123-000001", cte="base64")
    text = read_mail_text(message.as_bytes(), ["hidden@example.test"])
    assert [each in text for each in ("Re\u00e7u 17", "kabc123-000001", "hidden@")] == [True] * 3


def test_a_draft_from_a_procfile_is_valid_and_overwrites_nothing(tmp_path):
    (tmp_path / "Procfile").write_text("web: gunicorn shop.wsgi\nworker: celery -A shop worker\n")
    (tmp_path / "requirements.txt").write_text("psycopg\n")
    assert run_cli("init", "--from", "Procfile", cwd=tmp_path).exit_code == 0
    setup = plan_scenario(load_scenario_file(draft := tmp_path / "app.quake.yaml"))[0].setup
    assert (setup.case.app.inspect, setup.case.app.request.to, sorted(setup.stores)) == (
        "celery",
        "web",
        ["postgres", "redis"],
    )
    draft.write_text("mine")
    assert (run_cli("init", "--from", "Procfile", cwd=tmp_path).exit_code, draft.read_text()) == (2, "mine")


def test_a_draft_from_a_compose_file_has_its_services_and_no_secret(tmp_path):
    (tmp_path / "shop").mkdir()
    environment = ["MODE=a: b", "API_TOKEN=s3cr3t-value", "DATABASE_URL=postgres://a:hunter22@db/a"]
    services = {
        "cache": {
            "image": "redis:7-alpine",
            "command": "redis-server --appendonly yes --requirepass hunter22",
        },
        "db": {"image": "postgres", "command": "postgres --synchronous-commit=off -cfsync=off"},
        "lru": {"image": "redis", "command": "redis-server --maxmemory-policy allkeys-lru"},
        "test": {"build": "shop", "command": "npm test", "profiles": ["test"]},
        "mail": {"image": "axllent/mailpit"},
        "migrate": {"build": "shop", "command": ["node", "migrate.js"]},
        "api": {
            "build": "shop",
            "command": "node 'a: b.js' $$X",
            "ports": ["80:80"],
            "environment": environment,
        },
        "jobs-2": {"build": {"context": "shop"}, "command": ["node", "my worker.js"]},
    }
    (tmp_path / "compose.yaml").write_text(yaml.safe_dump({"services": services}))
    assert run_cli("init", "--from", "compose.yaml", cwd=tmp_path).exit_code == 0
    case = plan_scenario(load_scenario_file(draft := tmp_path / "app.quake.yaml"))[0].setup.case
    app = case.app
    assert {name: each.command for name, each in app.processes.items()} == {
        "api": "env 'MODE=a: b' node 'a: b.js' $X",
        "jobs_2": "node 'my worker.js'",
    }
    assert (app.cwd, app.setup, app.request.to, app.env) == (
        "shop",
        "node migrate.js",
        "api",
        {},
    )
    assert case.postgres == {"synchronous_commit": "off", "fsync": "off"}
    assert (case.redis, app.effects["mail"].smtp) == ({"appendonly": "yes"}, "mail:1025")
    assert [secret in draft.read_text() for secret in ("s3cr3t", "hunter22")] == [False, False]


@pytest.mark.parametrize(
    ("name", "text"), [("Procfile", "release: a"), ("c.yml", "[]"), ("c.yml", "services: {a: 1}")]
)
def test_a_file_without_processes_gives_no_draft(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    completed = run_cli("init", "--from", name, cwd=tmp_path)
    assert (completed.exit_code, name in completed.output, len(list(tmp_path.iterdir()))) == (2, True, 1)


@pytest.mark.parametrize(("bound", "is_exclusive"), [(">= 3600", False), ("1..3600", True)])
def test_a_coarse_bound_on_the_virtual_clock_lets_other_trials_run(tmp_path, bound, is_exclusive):
    (tmp_path / "s.yaml").write_text(f"{SCENARIO}expect: {{recovery: '{bound}'}}")
    assert plan_scenario(load_scenario_file(tmp_path / "s.yaml"))[0].is_exclusive == is_exclusive
