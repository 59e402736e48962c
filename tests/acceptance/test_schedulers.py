"""A scheduler among `app.processes`, on the virtual clock."""

import sys

import pytest
from support import build_list_app, get_nonzero_counts, run_scenario

COMMAND = f"{sys.executable} scheduler_app.py"
FIRST_TICK = {"id": "tick", "do": "mark", "target": "scheduler", "at": "after-effect", "job": "any"}
KILL = {"do": "kill", "target": "scheduler", "when": "tick.fired", "time": "30s"}
REPORT_URL = "http://reports.example.com/send"
# The load starts within 90 s of this, so the due times are 00:02, 00:04 and 00:06.
START = "2027-06-01T00:00:30"
CASES = {
    "healthy": ({"jobs": 2}, "held", {"once": 2}),
    "two schedulers": ({"app": {"processes": {"scheduler": {"count": 2}}}}, "broken", {"ticks_repeated": 3}),
    "down across a tick": ({"faults": [FIRST_TICK, KILL | {"for": "2m"}]}, "broken", {"ticks_missed": 1}),
    "down between ticks": ({"faults": [FIRST_TICK, KILL | {"for": "10s"}]}, "unknown", {}),
    "frozen across a tick": ({"faults": [FIRST_TICK, KILL | {"do": "freeze", "for": "2m"}]}, "held", {}),
    "killed in a tick": (
        {"faults": [{"do": "kill", "target": "scheduler", "at": "before-effect", "job": "any"}]},
        "broken",
        {"ticks_missed": 1},
    ),
    "any phase": ({"periodic": {"cron": None, "every": "2m"}}, "held", {}),
    "effect": (
        {
            "app": {"env": {"TICK_URL": REPORT_URL}, "effects": {"report": {"http": REPORT_URL}}},
            "periodic": {"effect": "report"},
        },
        "held",
        {},
    ),
    # 02:30 does not exist on this night, so the tick is due at 03:00.
    "daylight saving time begins": (
        {
            "app": {"env": {"PERIOD": "3600"}},
            "clock": {"start": "2027-03-28T01:58:00+01:00"},
            "periodic": {"cron": "30 2 * * *", "timezone": "Europe/Berlin", "for": "3m"},
        },
        "held",
        {},
    ),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    app = build_list_app(env={"PERIOD": "120", "POLL_INTERVAL": "4"})
    app["processes"] = {"consumer": app.pop("worker"), "scheduler": {"command": COMMAND}}
    scenario = {
        "app": app,
        "redis": {},
        "jobs": 0,
        "clock": {"start": START},
        "observe": "1s",
        "periodic": {"cron": "*/2 * * * *", "for": "330s"},
        "cases": {name: case for name, (case, _, _) in CASES.items()},
    }
    return run_scenario(tmp_path_factory.mktemp("schedulers"), scenario)


@pytest.mark.parametrize("name", CASES)
def test_a_scheduler_gets_its_verdict(run, name):
    case, (_, guarantee, counts) = run.cases[name], CASES[name]
    assert (case["guarantee"], get_nonzero_counts(case)) == (guarantee, counts), run.output


def test_a_fault_between_ticks_hits_nothing(run):
    assert "hit nothing" in run.cases["down between ticks"]["reason"]


def test_a_late_tick_is_measured(run):
    assert 29 < run.cases["frozen across a tick"]["properties"]["tick_delay"] < 60


def test_ticks_do_not_keep_a_trial_open(run):
    case = run.cases["healthy"]
    assert (case["samples"][0]["ended_by"], case["properties"]["ticks_due"]) == ("clean", 3)
    assert 330 < case["clock"]["virtual_seconds"] < 600
