"""An unmodified app: its processes, its request, its providers and its checks."""

import os
import sys
from pathlib import Path

import pytest
from support import ROOT, get_nonzero_counts, run_scenario

CHARGE = {
    "http": "POST http://127.0.0.1:28081/v1/charges",
    "ref": "metadata.order_id",
    "reply": {"id": "ch_1"},
}
RECEIPT = {"smtp": "localhost:28025", "repeatable": True}
LEDGER = {"sql": "SELECT order_id FROM ledger"}
BALANCED = {"balanced": {"sql": "SELECT 1 WHERE false; SELECT * FROM ledger WHERE balance <> 0"}}
REQUEST = {
    "to": "web",
    "path": "/orders",
    "json": {"email": "{key}@example.test", "amount": 1999},
    "ref": "order.id",
}
ENVIRONMENT = {"PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))}


def run_shop(directory, defects="", app=(), env=(), **scenario):
    base_app = {
        "cwd": str(ROOT / "tests" / "apps" / "deployed"),
        "processes": "Procfile",
        "request": REQUEST,
        "inspect": "python -IS list_tasks.py",
        "env": {"DEFECTS": defects, **dict(env)},
        "effects": {"charge": CHARGE, "receipt": RECEIPT},
    }
    document = {"app": base_app | dict(app), "redis": {}, "jobs": 2} | scenario
    return run_scenario(directory, document, env=ENVIRONMENT)


def kill_worker(at, **keys):
    return {"faults": [{"do": "kill", "target": "worker", "at": at, **keys}]}


def test_a_healthy_chain_applies_each_effect_once(tmp_path):
    effects = {"charge": CHARGE, "ledger": LEDGER, "receipt": RECEIPT}
    completed = run_shop(tmp_path, app={"effects": effects, "checks": BALANCED}, postgres={})
    case = completed.case
    assert (case["guarantee"], get_nonzero_counts(case)) == ("held", {"once": 2}), completed.output
    assert {name: counts["once"] for name, counts in case["effects"].items()} == dict.fromkeys(effects, 2)
    callers = {(event["effect"], event["actor"]) for event in completed.read_events("applied")}
    assert callers == {("charge", "payments-1"), ("receipt", "worker-1")}


@pytest.mark.parametrize(("defects", "outcome"), [("", "absorbed"), ("no-idempotency-key", "applied_twice")])
def test_a_kill_after_the_charge_repeats_it_unless_it_has_an_idempotency_key(tmp_path, defects, outcome):
    completed = run_shop(tmp_path, defects, **kill_worker("after-effect"))
    case = completed.case
    assert get_nonzero_counts(case) == {"once": 1, outcome: 1, "duplicates": 1}, completed.output
    assert 900 <= case["metrics"]["recovery"] <= 1010
    assert "recovered after 1" in completed.output
    assert ("charge applied twice" in completed.output) == bool(defects)


@pytest.mark.parametrize(
    "scenario",
    [
        {"faults": [{"do": "drop-reply", "target": "sink", "at": "after-effect", "job": 2}]},
        # The provider finishes its work although the client has timed out.
        {"faults": [{"do": "stall", "target": "sink", "at": "before-effect", "job": 2, "for": "90s"}]},
    ],
    ids=["lost reply", "client timeout"],
)
def test_a_charge_whose_reply_never_arrives_is_repeated(tmp_path, scenario):
    completed = run_shop(tmp_path, "no-idempotency-key", **scenario)
    assert completed.case["effect_failures"] == {"charge applied twice": 1}, completed.output


def test_a_failed_mail_is_retried(tmp_path):
    completed = run_shop(tmp_path, jobs=[{"count": 1, "fail": 1, "effect": "receipt"}])
    assert completed.case["guarantee"] == "held", completed.output
    assert [event["effect"] for event in completed.read_events("refused")] == ["receipt"]
    assert completed.case["effects"]["receipt"]["absorbed"] == 1


@pytest.mark.parametrize(("inspect", "outcome"), [("python -IS list_tasks.py", "lost"), (None, "missing")])
def test_an_abandoned_chain_is_named(tmp_path, inspect, outcome):
    completed = run_shop(tmp_path, "abandon-3", app={"inspect": inspect})
    assert (completed.exit_code, get_nonzero_counts(completed.case)) == (1, {"once": 1, outcome: 1})
    assert "(charge applied, but no receipt)" in completed.output


def test_without_an_inspector_the_whole_wait_passes_before_a_hold(tmp_path):
    completed = run_shop(tmp_path, app={"inspect": None})
    assert completed.case["guarantee"] == "held", completed.output
    assert completed.read_events("inspected")[-1]["waited"] >= 7200


def test_an_expected_loss_does_not_allow_a_double_charge(tmp_path):
    scenario = kill_worker("after-effect", job=2) | {"expect": {"lost": 1}}
    completed = run_shop(tmp_path, "no-idempotency-key abandon-3", **scenario)
    assert (completed.exit_code, completed.case["missed"]) == (1, ["applied_twice"]), completed.output
    assert completed.case["effect_failures"] == {"charge applied twice, but no receipt": 1}


def test_effects_and_checks_in_the_database_are_judged(tmp_path):
    app = {"effects": {"charge": CHARGE, "ledger": LEDGER, "receipt": RECEIPT}, "checks": BALANCED}
    scenario = kill_worker("after-effect", effect="receipt") | {"postgres": {}}
    completed = run_shop(tmp_path, "no-unique-ledger unbalanced-3", app=app, **scenario)
    case = completed.case
    assert case["effect_failures"] == {"ledger applied twice": 1}, completed.output
    assert (case["counts"]["violations"], case["violations"]) == (1, {"balanced": "3, 1"})


def test_a_command_can_count_effects_and_be_a_check(tmp_path):
    app = {
        "processes": {"web": "python app.py web", "payments": "python app.py payments"},
        "inspect": None,
        "effects": {"charge": CHARGE, "queued": {"command": "python -IS list_tasks.py | sed s/ready/1/"}},
        "checks": {"empty": {"command": "echo not empty; false"}, "true": {"command": "true"}},
    }
    completed = run_shop(tmp_path, app=app, recover_within="10s")
    assert get_nonzero_counts(completed.case) == {"once": 2, "violations": 1}, completed.output
    assert completed.case["violations"] == {"empty": "exited with status 1; not empty"}


def test_a_job_is_followed_after_its_web_process_died_before_the_reply(tmp_path):
    faults = [{"do": "kill", "target": "web", "wire": {"match": "ZADD", "side": "reply"}}]
    completed = run_shop(tmp_path, "abandon-3", faults=faults, jobs=2)
    assert get_nonzero_counts(completed.case) == {"once": 1, "lost": 1}, completed.output
    assert [event["ref"] for event in completed.read_events("identified")] == ["2"]


def test_a_named_call_to_the_sink_is_an_effect_without_an_idempotency_key(tmp_path):
    app = {"effects": {"charge": CHARGE, "label": {}, "receipt": RECEIPT}}
    faults = [{"do": "kill-child", "target": "worker", "at": "before-effect", "effect": "receipt"}]
    completed = run_shop(tmp_path, "calls-sink", app=app, faults=faults, jobs=1)
    assert completed.case["effect_failures"] == {"label applied twice": 1}, completed.output


def test_an_effect_that_only_a_query_shows_is_enough(tmp_path):
    app = {
        "effects": {"ledger": LEDGER},
        "processes": {"web": "python app.py web", "worker": "python app.py migrate; python app.py worker"},
    }
    completed = run_shop(tmp_path, "no-providers abandon-3", app=app, postgres={}, recover_within="1m")
    assert get_nonzero_counts(completed.case) == {"once": 1, "lost": 1}, completed.output


def test_a_row_of_a_rejected_request_is_a_phantom(tmp_path):
    app = {"effects": {"ledger": LEDGER}}
    completed = run_shop(tmp_path, "no-providers reject-3", app=app, postgres={}, observe="5s")
    assert get_nonzero_counts(completed.case) == {"once": 1, "phantom": 1}, completed.output


def test_a_reissued_id_gets_neither_the_row_nor_the_idempotency_key_of_the_canary(tmp_path):
    scenario = {
        "jobs": {"count": 1, "when": "wipe.healed"},
        "faults": [
            {
                "id": "wipe",
                "do": "exec",
                "target": "redis",
                "command": "DEL orders",
                "time": "0s",
                "idle": True,
            }
        ],
        "postgres": {},
        "recover_within": "20s",
    }
    app = {"effects": {"charge": CHARGE, "ledger": LEDGER, "receipt": RECEIPT}}
    completed = run_shop(tmp_path, app=app, **scenario)
    assert completed.case["effect_failures"] == {"receipt applied, but no charge or ledger": 1}, (
        completed.output
    )


@pytest.mark.parametrize(
    ("defects", "reason"),
    [
        ("no-order-id-3", "holds no job's key"),
        ("charge-in-request other-order-3", "applied an effect for '9000'"),
    ],
)
def test_a_charge_that_cannot_be_attributed_is_inconclusive(tmp_path, defects, reason):
    completed = run_shop(tmp_path, defects, recover_within="10s")
    assert reason in completed.case["reason"], completed.output


def test_a_loop_that_counts_short_sleeps_keeps_its_pace_while_the_trial_is_quiet(tmp_path):
    processes = {name: f"python app.py {name}" for name in ("web", "payments", "worker", "reconciler")}
    completed = run_shop(tmp_path, "no-idempotency-key", app={"processes": processes}, jobs=1, observe="25s")
    assert completed.case["effect_failures"] == {"charge applied twice": 1}, completed.output


def test_https_and_starttls_use_the_trials_authority(tmp_path):
    url = "https://127.0.0.1:28443/v1/charges"
    effects = {"charge": CHARGE | {"http": url}, "receipt": RECEIPT | {"smtp": "127.0.0.1:28025"}}
    env = {"CHARGE_URL": url, "MAIL_PASSWORD": "correct-horse"}
    completed = run_shop(
        tmp_path, app={"effects": effects}, env=env, **kill_worker("before-effect", effect="receipt")
    )
    assert (completed.case["guarantee"], completed.case["counts"]["duplicates"]) == ("held", 1), (
        completed.output
    )


@pytest.mark.parametrize("defects", ["", "charge-in-request"])
def test_one_process_can_be_web_and_worker(tmp_path, defects):
    app = {"processes": {"web": "python app.py all"}, "inspect": None}
    completed = run_shop(tmp_path, defects, app=app, **kill_worker("before-effect", effect="receipt", job=2))
    assert get_nonzero_counts(completed.case) == {"once": 1, "absorbed": 1, "duplicates": 1}, completed.output


def test_a_deploy_replaces_each_process_in_turn_with_its_variables(tmp_path):
    deploy = {
        "id": "new",
        "do": "deploy",
        "target": "workers",
        "at": "before-effect",
        "env": {"DEFECTS": "abandon-3"},
    }
    completed = run_shop(tmp_path, faults=[deploy], jobs=[1, {"count": 1, "when": "new.healed"}])
    events = [each for each in completed.read_events() if each["event"] in ("started", "exited")][3:]
    assert [(each["event"], each["actor"]) for each in events] == [
        ("exited", "payments-1"),
        ("started", "payments-1"),
        ("exited", "worker-1"),
        ("started", "worker-1"),
    ], completed.output
    assert completed.case["effect_failures"] == {"charge applied, but no receipt": 1}


@pytest.mark.parametrize(
    ("app", "messages"),
    [
        ({"request": REQUEST | {"ref": "id"}}, ["no id at app.request.ref=id", '{"order": {"id": 1}}']),
        ({"request": REQUEST | {"path": "/nowhere"}}, ["web answered HTTP 404"]),
        ({"processes": {"web": "sleep 999", "worker": "sleep 999"}}, ["web did not listen on $PORT"]),
        (
            {"effects": {"charge": CHARGE | {"ref": "order"}, "receipt": RECEIPT}},
            ["did not produce the effect charge", "nothing at ref=order", '"order_id": 1'],
        ),
        (
            {"effects": {"charge": CHARGE}},
            ['NAME: {smtp: "127.0.0.1:28025"}', 'allow: ["127.0.0.1:28025"]', "still lists it"],
        ),
        (
            {"effects": {"charge": CHARGE, "receipt": RECEIPT, "ledger": {"sql": "SELECT id FROM ledger"}}},
            ["`effects.ledger` exited", 'column "id" does not exist'],
        ),
        ({"checks": {"audit": {"command": "no-such-program"}}}, ["`checks.audit` exited with status 127"]),
    ],
    ids=["ref", "path", "port", "effect", "address", "sql", "check"],
)
def test_a_mistake_is_inconclusive_and_quotes_what_was_seen(tmp_path, app, messages):
    stores = {"postgres": {}} if "ledger" in app.get("effects", ()) else {}
    completed = run_shop(tmp_path, app=app, **stores)
    assert completed.exit_code == 3, completed.output
    assert [message for message in messages if message not in completed.output] == [], completed.output
