"""No pass without evidence, and no real hit taken for a miss."""

import pytest
from evidence_cases import DEFECTS, MISSES, SURVIVALS, make_app_case, make_pop_case
from support import get_nonzero_counts, run_scenario


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cases = MISSES | SURVIVALS | {name: case for name, (case, _, _) in DEFECTS.items()}
    kill_forever = {"do": "kill", "target": "worker", "wire": {"match": "LREM", "side": "reply", "nth": 5}}
    cases["worker down forever"] = make_app_case("", kill_forever | {"for": "forever"})
    cases["late ref"] = make_pop_case("row-ids", env={"ANSWER_DELAY": "1.5"}, recover_within="4s")
    cases["job timeout"] = make_app_case("job-timeout", env={"INSPECT_DELAY": "1.2"})
    return run_scenario(tmp_path_factory.mktemp("evidence"), {"cases": cases})


@pytest.mark.parametrize("name", MISSES)
def test_a_fault_that_affects_nothing_is_inconclusive(run, name):
    case = run.cases[name]
    assert (case["status"], case["guarantee"]) == ("inconclusive", "unknown"), run.output
    assert "hit nothing" in case["reason"]


@pytest.mark.parametrize("name", DEFECTS)
def test_a_defect_never_reads_held(run, name):
    case, (_, guarantee, counts) = run.cases[name], DEFECTS[name]
    actual = {
        key: count for key, count in get_nonzero_counts(case).items() if key not in ("once", "duplicates")
    }
    assert (case["status"], case["guarantee"], actual) == ("fail", guarantee, counts), run.output


@pytest.mark.parametrize("name", SURVIVALS)
def test_a_survived_hit_holds_and_names_the_job(run, name):
    assert (run.cases[name]["status"], run.cases[name]["guarantee"]) == ("pass", "held"), run.output
    (fired,) = run.read_case_events(name, "fired")
    assert set(fired["affected"]) <= {event["key"] for event in run.read_case_events(name, "offered")}
    assert len(run.read_case_events(name, "live")) == 1


def test_a_forever_fault_explains_a_skipped_second_canary(run):
    assert run.cases["worker down forever"]["status"] == "pass"
    assert [event["reason"] for event in run.read_case_events("worker down forever", "unchecked")] == [
        "every worker is under a fault"
    ]


def test_a_ref_that_is_reported_after_its_effect_is_no_phantom(run):
    case = run.cases["late ref"]
    assert (case["guarantee"], get_nonzero_counts(case)) == ("held", {"once": 1}), run.output


def test_a_slow_inspector_is_calibrated_even_if_that_times_the_canary_out(run):
    case = run.cases["job timeout"]
    assert (case["guarantee"], get_nonzero_counts(case)) == ("held", {"once": 5}), run.output
    assert run.read_case_events("job timeout", "calibrated")[0]["lists_running"] is not None


def test_each_trial_records_why_it_ended(run):
    names = ["job fetched, sink not reached", "inspector omits running jobs", "idle worker"]
    assert [run.cases[name]["samples"][0]["ended_by"] for name in names] == ["clean", "timeout", "proven"]
