"""Planning a comparison."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.execute.run import RunOptions
from queuequake.explore.compare.cases import COST_JOBS, LOSS_TRIALS, Axis, plan_comparison
from queuequake.scenario.load import load_scenario_mapping

CUT = {"id": "cut", "do": "power-loss", "target": "redis", "time": "1s"}
BASE = {
    "queue": "redis-stream",
    "redis": {"appendonly": "yes"},
    "jobs": [10, {"count": 5, "when": "cut.healed"}],
    "rate": 10,
    "work": "20ms",
    "faults": [CUT],
}


def plan_cases(*vary, names=(), sets=(), **keys):
    axes = [Axis.parse(text) for text in vary]
    return plan_comparison(
        load_scenario_mapping(BASE | keys), axes, RunOptions(seed=1, override_arguments=sets), names
    )


def get_rows(cases):
    return [
        list(case.comparison_cell.settings.values())
        for case in cases
        if case.comparison_cell.measures == "loss"
    ]


def test_cost_is_measured_alone_at_full_speed_and_without_the_instrument():
    loss, cost = plan_cases("redis.appendfsync=always")
    assert loss.setup.stores["redis"].spec.simulate_disk
    assert (loss.setup.case.trials, loss.setup.case.rate) == (LOSS_TRIALS, 10)
    assert not cost.setup.stores["redis"].spec.simulate_disk
    assert cost.is_exclusive
    case = cost.setup.case
    assert (case.faults, case.rate, case.work, case.redis["appendfsync"]) == ([], None, 0, "always")
    assert [(batch.count, batch.when) for batch in case.jobs] == [(COST_JOBS, None)]


def test_a_varied_rate_stays_in_the_cost_trials():
    cost = plan_cases("rate=50", "work=1ms")[1].setup.case
    assert (cost.rate, cost.work) == (50, 0.001)


def test_several_axes_give_their_product():
    cases = plan_cases("redis.appendfsync=always,no", "faults.0.do=kill,power-loss")
    assert get_rows(cases) == [
        ["always", "kill"],
        ["always", "power-loss"],
        ["no", "kill"],
        ["no", "power-loss"],
    ]
    assert [case.setup.stores["redis"].spec.simulate_disk for case in cases[:4]] == [
        False,
        False,
        True,
        False,
    ]


def test_cases_that_differ_only_in_the_varied_key_are_one():
    cases = {
        "a": {"redis": {"appendfsync": "no"}, "expect": {"lost": "> b"}, "trials": 7},
        "b": {"redis": {"appendfsync": "always"}, "remedies": "a"},
    }
    planned = plan_cases("redis.appendfsync=always,no", cases=cases)
    assert get_rows(planned) == [["always"], ["no"]]
    assert (planned[0].setup.case.trials, planned[0].required_siblings) == (7, set())
    assert get_rows(plan_cases("workers=2", cases=cases)) == [["a", "2"], ["b", "2"]]
    assert get_rows(plan_cases("workers=2", cases=cases, names=["b"])) == [["b", "2"]]


def test_the_trials_asked_for_are_those_of_loss():
    assert [case.setup.case.trials for case in plan_cases("workers=2", sets=["trials=1"])] == [1, 3]


@pytest.mark.parametrize(
    ("vary", "expected_error"),
    [
        (["workers"], "KEY=A,B,C"),
        (["workers=1,,2"], "KEY=A,B,C"),
        (["=1"], "KEY=A,B,C"),
        (["workers=1,1"], "twice"),
        (["workers=1", "Workers=2"], "twice"),
        (["wrokers=1,2"], "did you mean 'workers'"),
        (["queue.leese=1s"], "did you mean 'lease'"),
        (["workers=many"], "an integer"),
        (["expect.lost=1,2"], "changes nothing"),
        (["postgres.fsync=on,off"], "does not use postgres"),
        (["server.postgres=16,17"], "does not use postgres"),
        ([f"{key}={','.join(map(str, range(1, 30)))}" for key in ("workers", "rate")], "over the limit"),
    ],
)
def test_a_mistake_is_named(vary, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        plan_cases(*vary)


VALUES = ["always", "valkey 9", '""', "'a,b'", "[a, b]", "{a: [1, 2], b: ']'}", "*", "it's", "1s..2s"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(VALUES), min_size=1, unique=True), st.sampled_from([",", ", "]))
def test_values_are_split_only_at_their_own_commas(values, comma):
    assert Axis.parse(f"key={comma.join(values)}").values == values
