"""Uniqueness, order, exclusion and delays, over written and generated histories."""

import pytest
from histories import (
    build_run_result,
    check_history,
    filter_nonzero,
    make_applied_events,
    make_delivery,
    make_history,
    make_inspection,
    make_skipped_events,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.check.outcomes import OUTCOMES
from queuequake.check.trial import analyze_events
from queuequake.history import events as ev
from queuequake.report import messages
from queuequake.scenario.model import App, Batch, EffectSpec, FaultSpec


def make_enqueue(key, t=0, answer="ok", **options):
    return [ev.EnqueueRequested(t, key, "producer-1", **options), ev.EnqueueAnswered(0, key, answer)]


def make_unique(key, t=0, value="u", **options):
    return make_enqueue(key, t, unique=value, **options)


APPLIED_A = make_applied_events("a")
UNIQUENESS_CASES = {
    "holder queued": ([make_unique("a"), make_unique("b"), APPLIED_A], {"once": 1, "deduplicated": 1}),
    "holder about to acknowledge": (
        [make_unique("a"), APPLIED_A, make_unique("b", 0.5)],
        {"once": 1, "deduplicated": 1},
    ),
    "holder redelivered later": (
        [make_unique("a"), APPLIED_A, make_unique("b", 5), make_skipped_events("a")],
        {"absorbed": 1, "duplicates": 1, "deduplicated": 1},
    ),
    "lock outlives its holder": ([make_unique("a"), APPLIED_A, make_unique("b", 5)], {"once": 1, "lost": 1}),
    "holder lost": ([make_unique("a"), make_unique("b")], {"lost": 2}),
    "only a later job applied": ([make_unique("b"), make_unique("a"), APPLIED_A], {"once": 1, "lost": 1}),
    "another value": ([make_unique("a"), make_unique("b", value="v"), APPLIED_A], {"once": 1, "lost": 1}),
    "no value": ([make_unique("a"), make_enqueue("b"), APPLIED_A], {"once": 1, "lost": 1}),
    "delivered": (
        [make_unique("a"), make_unique("b"), make_delivery("b"), APPLIED_A],
        {"once": 1, "lost": 1},
    ),
    "rejected": (
        [make_unique("a"), make_unique("b", answer="fail"), APPLIED_A],
        {"once": 1, "unaccepted": 1},
    ),
}


@pytest.mark.parametrize("name", UNIQUENESS_CASES)
def test_uniqueness_outcomes(name):
    parts, expected = UNIQUENESS_CASES[name]
    assert filter_nonzero(check_history(*parts, make_inspection()).counts) == expected


@pytest.mark.parametrize(
    ("inspection", "case", "outcome"),
    [
        (make_inspection({"b": "ready"}), {}, "stranded"),
        (make_inspection(unreadable=1), {}, "unverified"),
        (make_inspection(), {"app": App(worker="worker")}, "deduplicated"),
    ],
)
def test_a_job_that_may_be_in_the_store_is_not_deduplicated(inspection, case, outcome):
    trial = check_history(make_unique("a"), make_unique("b"), APPLIED_A, inspection, **case)
    assert filter_nonzero(trial.counts) == {"once": 1, outcome: 1}


@pytest.mark.parametrize(
    ("fault", "actor", "outcome"),
    [("freeze", "worker-1", "deduplicated"), ("kill", "worker-1", "lost"), ("freeze", "worker-2", "lost")],
)
def test_only_a_live_holder_keeps_its_value_during_a_fault(fault, actor, outcome):
    fired, healed = ev.FaultFired(0, 0, [actor], True), ev.FaultHealed(10, 0, True)
    parts = [make_unique("a"), APPLIED_A, fired, make_unique("b", 5), healed, make_inspection()]
    trial = check_history(*parts, faults=[FaultSpec(do=fault, target="worker")])
    assert filter_nonzero(trial.counts) == {"once": 1, outcome: 1}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["enqueue", "run", "drop"]), st.sampled_from("uv"), st.booleans()),
        min_size=1,
        max_size=25,
    )
)
def test_deduplication_never_hides_a_loss(steps):
    """The model discards an enqueue while its value is locked. A lock may outlive its job."""
    parts, queued, locked, discarded = [], {}, set(), {}
    expected = dict.fromkeys(("once", "deduplicated", "lost"), 0)
    for index, (action, value, keeps_lock) in enumerate(steps):
        t = 10 * (index + 1)
        if action == "enqueue":
            parts.append(make_unique(f"j{index}", t, value))
            if value in queued:
                discarded[value] += 1
            elif value in locked:
                expected["lost"] += 1
            else:
                queued[value], discarded[value] = f"j{index}", 0
                locked.add(value)
        elif key := queued.pop(value, None):
            if action == "run":
                parts.append([ev.JobDelivered(t, key, "worker-1"), ev.EffectApplied(0, key, "worker-1")])
            expected["once" if action == "run" else "lost"] += 1
            expected["deduplicated" if action == "run" else "lost"] += discarded[value]
            if not keeps_lock:
                locked.remove(value)
    expected["lost"] += sum(1 + discarded[value] for value in queued)
    job_count = sum(action == "enqueue" for action, _, _ in steps)
    trial = check_history(*parts, make_inspection(), jobs=[Batch(count=job_count)])
    assert filter_nonzero(trial.counts) == filter_nonzero(expected)
    assert sum(trial.counts[name] for name in OUTCOMES) == job_count


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.lists(st.sampled_from(["g", "h", None]), min_size=1, max_size=12))
def test_out_of_order_matches_its_definition(data, groups):
    order = data.draw(st.permutations(range(len(groups))))
    trial = check_history(
        *(make_enqueue(f"j{index}", group=group) for index, group in enumerate(groups)),
        *(make_applied_events(f"j{index}") for index in order),
        *(make_skipped_events(f"j{index}") for index in order[:2]),
        make_inspection(),
        jobs=[Batch(count=1, group=group) for group in groups],
        expect={"out_of_order": "0"},
    )
    assert trial.counts["out_of_order"] == sum(
        any(other > index and groups[other] == groups[index] for other in order[:position])
        for position, index in enumerate(order)
        if groups[index] or not any(groups)
    )
    assert sum(trial.counts[name] for name in OUTCOMES) == len(groups)


REVERSED = [make_applied_events("b"), APPLIED_A]
ABORT_A = ev.DeliveryAborted(0, "a", "worker-1")
APPLIED_ON_SECOND = make_applied_events("a", "worker-2")
SKIPPED_A = ev.EffectSkipped(0, "a", "worker-1")
VIOLATIONS = {
    "out_of_order": [make_enqueue("a"), make_enqueue("b"), *REVERSED],
    "overlaps": [make_enqueue("a"), make_delivery("a"), APPLIED_ON_SECOND, SKIPPED_A],
    "early": [make_enqueue("a", delay=5), APPLIED_A],
}
NON_VIOLATIONS = {
    "concurrent enqueues": (
        "out_of_order",
        [ev.EnqueueRequested(0, "a", "producer-2"), make_enqueue("b"), make_enqueue("a")[1], *REVERSED],
    ),
    "delayed job": ("out_of_order", [make_enqueue("a", delay=0.5), make_enqueue("b"), *REVERSED]),
    "dead caller": ("overlaps", [make_enqueue("a"), make_delivery("a"), ABORT_A, APPLIED_ON_SECOND]),
    "retry": (
        "overlaps",
        [make_enqueue("a"), make_delivery("a"), ev.EffectRefused(0, "a", "worker-1", "error"), APPLIED_A],
    ),
    "rounding": ("early", [make_enqueue("a", delay=5), ev.JobDelivered(4.1, "a", "worker-1"), APPLIED_A[1]]),
}


@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_property_is_checked_only_when_expected(name):
    assert check_history(*VIOLATIONS[name], make_inspection()).counts[name] == 0
    assert check_history(*VIOLATIONS[name], make_inspection(), expect={name: "0"}).counts[name] == 1


@pytest.mark.parametrize("name", NON_VIOLATIONS)
def test_correct_behaviour_is_no_violation(name):
    count_name, parts = NON_VIOLATIONS[name]
    assert not check_history(*parts, make_inspection(), expect={count_name: "0"}).is_guarantee_broken


def test_order_is_checked_for_each_effect():
    orders = {"audit": "ab", "charge": "ba"}
    effects = [ev.EffectApplied(0, key, "worker-1", name) for name, keys in orders.items() for key in keys]
    app = App(effects=dict.fromkeys(orders, EffectSpec()))
    parts = [make_enqueue("a"), make_enqueue("b"), effects, make_inspection()]
    assert check_history(*parts, app=app, expect={"out_of_order": "0"}).counts["out_of_order"] == 1


@pytest.mark.parametrize(
    ("name", "parts", "reason"),
    [
        (*NON_VIOLATIONS["concurrent enqueues"], "no job was enqueued after another"),
        (
            "early",
            [make_enqueue("a", delay=1.5)[0], ev.EnqueueAnswered(1, "a", "ok"), APPLIED_A],
            "raise `delay`",
        ),
    ],
)
def test_a_property_that_the_trial_could_not_break_is_inconclusive(name, parts, reason):
    assert reason in check_history(*parts, make_inspection(), expect={name: "0"}).inconclusive_reason


@pytest.mark.parametrize(("second_group", "expected"), [("g", 2), ("h", 1)])
def test_max_in_flight_per_group(second_group, expected):
    parts = [make_enqueue("a", group="g"), make_enqueue("b", group=second_group), make_delivery("a")]
    parts += [make_applied_events("b", "worker-2"), APPLIED_A[1], make_inspection()]
    trial, _ = analyze_events(make_history(*parts, jobs=[Batch(count=2, group="g")]))
    assert trial.metrics["max_in_flight_per_group"] == expected


@pytest.mark.parametrize(
    ("name", "headline", "example"),
    [
        ("out_of_order", "1 of 2 jobs was applied out of order", "Out of order: a after b."),
        ("overlaps", "1 of 1 job was open twice at once", "Open twice at once: a on worker-1 and worker-2."),
        ("early", "1 of 1 job was delivered before the delay had passed", "Early: a by 4.98s."),
    ],
)
def test_the_headline_names_a_reproduced_property(tmp_path, name, headline, example):
    history = make_history(*VIOLATIONS[name], make_inspection(), expect={name: "1"})
    result = build_run_result(tmp_path, {"default": [history]})
    [case] = result.cases
    assert (case.status, case.guarantee, case.properties) == ("pass", "broken", {name: 1})
    assert messages.build_headline(result).text.startswith(headline)
    assert case.notes == [f"Properties: {name} 1.", example]
