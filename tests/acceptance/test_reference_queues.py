"""Reference queue behaviour that the catalog does not cover, and the plugin in docs/extending.md."""

import re

from support import ROOT, run_scenario

SAFE_QUEUES = ["postgres", "redis-reliable-list", "redis-stream", "outbox", "advisory-lock"]


def build_queue_cases(queues, **options):
    return {name: {"queue": {"name": name, **options}} for name in queues}


def test_sigterm_lets_a_worker_finish_its_claimed_job(tmp_path):
    run = run_scenario(
        tmp_path,
        {
            "jobs": 3,
            "work": "50ms",
            "faults": [{"do": "term", "target": "worker", "at": "before-effect", "job": 2}],
            "expect": {"once": 3},
            "cases": build_queue_cases(["redis-list", "postgres"]),
        },
    )
    assert run.exit_code == 0, run.output
    assert [event["code"] for event in run.read_events("exited")] == [0, 0]


def test_a_claim_on_a_half_open_connection_times_out_and_the_job_is_redelivered(tmp_path):
    claim_commands = {"postgres": "step:claim", "redis-reliable-list": "BLMOVE", "redis-stream": "XREADGROUP"}
    cases = build_queue_cases(claim_commands)
    for name, match in claim_commands.items():
        wire = {"match": match, "side": "reply"}
        cases[name]["faults"] = [{"do": "half-open", "target": "worker", "wire": wire}]
    run = run_scenario(tmp_path, {"jobs": 3, "expect": {"once": 3, "restarts": 0}, "cases": cases})
    assert run.exit_code == 0, run.output


def test_delayed_jobs_wait_and_rolled_back_orders_never_run(tmp_path):
    run = run_scenario(
        tmp_path,
        {
            "jobs": [{"count": 2, "delay": "1s"}, {"count": 1, "rollback": True}],
            "expect": {"unaccepted": 1, "rejected_enqueues": 1},
            "cases": build_queue_cases([*SAFE_QUEUES, "redis-list"]),
        },
    )
    assert run.exit_code == 0, run.output
    assert len(run.cases) == len(SAFE_QUEUES) + 1
    assert all(case["metrics"]["first_delivery"] > 0.99 for case in run.cases.values())


def test_the_variant_in_the_manual_works_as_a_third_party_plugin(tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text()
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", manual, re.DOTALL))
    files["mine-1.dist-info/METADATA"] = "Name: mine\nVersion: 1\n"
    files["mine-1.dist-info/entry_points.txt"] = "[queuequake.queues]\nmine = my_queue:QUEUE\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    scenario = {
        "queue": "mine",
        "jobs": 3,
        "faults": [{"do": "kill", "target": "worker", "at": "before-effect"}],
    }
    run = run_scenario(tmp_path, scenario, env={"PYTHONPATH": str(tmp_path)})
    assert run.exit_code == 1, run.output
    assert run.case["counts"]["lost"] == 1
