"""Each property's planted bug and its remedy, on the reference queues."""

import pytest
from support import build_list_app, get_nonzero_counts, run_cli, run_scenario

SCENARIO_VIOLATIONS = {
    "scheduler-crash": "ticks_missed",
    "unique-lock-crash": "lost",
    "ordered-group-crash": "out_of_order",
    "heartbeat-overlap": "overlaps",
    "delay-after-rescue": "early",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_cli("run", *SCENARIO_VIOLATIONS, cwd=tmp_path_factory.mktemp("properties"))


@pytest.mark.parametrize("scenario", SCENARIO_VIOLATIONS)
def test_the_bug_breaks_its_property_and_the_remedy_holds(run, scenario):
    bug, remedy = (case for case in run.result["cases"] if case["scenario"] == scenario)
    assert (bug["status"], bug["guarantee"], bug["counts"][SCENARIO_VIOLATIONS[scenario]]) == (
        "pass",
        "broken",
        1,
    ), run.output
    assert (remedy["status"], remedy["guarantee"]) == ("pass", "held"), run.output


def test_a_trial_does_not_wait_for_a_deduplicated_job(run):
    assert run.cases["with-the-ack"]["samples"][0]["ended_by"] == "clean"


def test_a_stuck_lock_is_not_blamed_on_the_workers(tmp_path):
    """The producer locks the default value too, and nothing releases it."""
    producer = (
        'while read -r key options; do if [ -n "$options" ] && ! mkdir $TMPDIR/lock; then :; '
        'elif [ -n "$options" ] || [ ! -d $TMPDIR/lock ]; then echo $key | {command} > /dev/null; fi; '
        "echo ok $key; done"
    )
    app = build_list_app()
    app["producer"] = producer.format(command=app["producer"])
    scenario = {
        "app": app,
        "redis": {},
        "recover_within": "20s",
        "jobs": [{"count": 1, "unique": "a"}, {"count": 1, "unique": "a", "when": "later.fired"}],
        "faults": [
            {"id": "done", "do": "mark", "target": "worker", "at": "after-effect"},
            {"id": "later", "do": "mark", "target": "worker", "when": "done.fired", "time": "2s"},
        ],
    }
    run = run_scenario(tmp_path, scenario)
    assert get_nonzero_counts(run.case) == {"once": 1, "lost": 1, "stalled": 1}, run.output
    assert "a uniqueness lock that is never released" in run.output
    assert "no worker ran" not in run.output
