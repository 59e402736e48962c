"""`do: toxic` through the command line. The `network` group shows each toxic's effect on a queue."""

import shutil

import pytest
from support import build_list_app, run_scenario

needs_toxiproxy = pytest.mark.skipif(
    not (shutil.which("toxiproxy-server") or shutil.which("go")), reason="needs Toxiproxy or Go"
)


def build_toxic_fault(**overrides):
    return {"do": "toxic", "target": "producer", "type": "latency", "at": "before-enqueue"} | overrides


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"type": "latancy"}, "did you mean 'latency'"),
        ({"attributes": {"latancy": 5}}, "did you mean 'latency'"),
        ({"stream": "upsteam"}, "did you mean 'upstream'"),
        ({"atributes": {"latency": 5}}, "did you mean 'attributes'"),
        ({"target": "redis"}, "takes the target"),
    ],
)
def test_a_misspelling_exits_with_status_2(tmp_path, overrides, expected_message):
    run = run_scenario(tmp_path, {"queue": "redis-stream", "faults": [build_toxic_fault(**overrides)]})
    assert run.exit_code == 2, run.output
    assert expected_message in run.output
    assert "test.quake.yaml:" in run.output


@needs_toxiproxy
def test_a_toxiproxy_crash_leaves_the_guarantee_unknown(tmp_path):
    # The action's parent is the trial, among whose children is this trial's own Toxiproxy.
    crash_command = (
        "for pid in $(cat /proc/$PPID/task/*/children); do "
        "if grep -q ^toxiproxy /proc/$pid/comm; then kill -9 $pid; fi; done"
    )
    faults = [
        build_toxic_fault(target="worker", at="before-effect", attributes={"latency": 1})
        | {"for": "forever"},
        {"do": "crash", "target": "queue", "at": "after-effect"},
    ]
    app = build_list_app(actions={"crash": crash_command}, worker=f"{build_list_app()['worker']}; sleep 60")
    run = run_scenario(tmp_path, {"redis": {}, "app": app, "recover_within": "1s", "faults": faults})
    assert (run.exit_code, run.case["guarantee"]) == (3, "unknown"), run.output
    assert "Toxiproxy exited" in run.case["reason"]


@needs_toxiproxy
def test_toxics_are_cumulative_and_their_proxy_follows_a_failover(tmp_path):
    latency = {"attributes": {"latency": "100ms"}, "until": "enqueued"}
    faults = [
        build_toxic_fault(stream="upstream", **latency),
        build_toxic_fault(stream="downstream", **latency),
        {"id": "failover", "do": "failover", "target": "redis", "at": "after-enqueue", "job": 3},
    ]
    scenario = {
        "queue": "redis-stream",
        "topology": ["replica"],
        "jobs": [3, {"count": 3, "when": "failover.healed"}],
        "faults": faults,
        "expect": {"lost": "any"},
    }
    run = run_scenario(tmp_path, scenario)
    assert run.exit_code == 0, run.output
    requests, replies = run.read_events("offered"), run.read_events("answered")
    assert all(
        reply["t"] - request["t"] >= 0.19 for request, reply in zip(requests[:3], replies[:3], strict=True)
    )
    assert replies[-1]["answer"] == "ok"
