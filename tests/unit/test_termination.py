"""The decision to end a trial."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from queuequake.trial.termination.decision import (
    ActivitySnapshot,
    ConsumerSnapshot,
    Timeouts,
    evaluate_termination,
)

TIMEOUTS = Timeouts(recovery=30, lease=2)
IDLE_CONSUMER = ConsumerSnapshot(idle_since=99)
# One job is missing, and nothing has changed for two leases.
EXPIRED = {
    "unfinished_job_count": 1,
    "unchanged_since": 96,
    "unchanged_seconds": 4,
    "consumers": (IDLE_CONSUMER,),
}
DECISIONS = {
    "everything is done": ({}, "clean"),
    "a fault is still to come": ({"has_pending_work": True, "idle_seconds": 31}, None),
    "a job is unfinished": ({"unfinished_job_count": 1}, None),
    "a delivery is open": ({"open_delivery_count": 1}, None),
    "the inspection is out of date": ({"is_inspection_current": False}, None),
    "the inspector omits running jobs": ({"is_listing_complete": False}, None),
    "a thawed worker has sent nothing": ({"consumers": (ConsumerSnapshot(disrupted_at=90),)}, None),
    "a thawed worker has just resumed": (
        {"consumers": (ConsumerSnapshot(disrupted_at=90, resumed_at=99.9),)},
        None,
    ),
    "a thawed worker has polled": (
        {"consumers": (ConsumerSnapshot(disrupted_at=90, resumed_at=99.9, idle_since=99.95),)},
        "clean",
    ),
    "the lease has expired": (EXPIRED, "proven"),
    "only one lease has passed": (EXPIRED | {"unchanged_seconds": 3}, None),
    "a worker has not polled since": (
        EXPIRED | {"consumers": (IDLE_CONSUMER, ConsumerSnapshot(idle_since=97))},
        None,
    ),
    "a fetch hangs": (EXPIRED | {"consumers": (replace(IDLE_CONSUMER, oldest_request_at=97),)}, None),
    "no progress for recover_within": ({"unfinished_job_count": 1, "idle_seconds": 31}, "timeout"),
    "a store did not start again": ({"has_failed_store": True, "is_inspection_current": False}, "ruined"),
}


@pytest.mark.parametrize(("fields", "expected"), DECISIONS.values(), ids=DECISIONS)
def test_decision(fields, expected):
    assert evaluate_termination(ActivitySnapshot(now=100, **fields), TIMEOUTS) == expected


OBSERVING = Timeouts(recovery=7200, observe=300)
EXHAUSTED = {"is_real_time_exhausted": True}
VIRTUAL_DECISIONS = {
    "observe has not passed": ({"quiet_seconds": 299, "idle_seconds": 299}, None),
    "observe has passed": ({"quiet_seconds": 300, "idle_seconds": 300}, "clean"),
    "a duplicate restarts observe": ({"quiet_seconds": 1, "idle_seconds": 600}, None),
    "duplicates go on for recover_within": ({"quiet_seconds": 1, "idle_seconds": 7201}, "timeout"),
    "observe does not end the wait for a job": ({"quiet_seconds": 600, "unfinished_job_count": 1}, None),
    "nor for an incomplete listing": ({"quiet_seconds": 600, "is_listing_complete": False}, None),
    "a failed store is not observed": ({"has_failed_store": True}, "ruined"),
    "the clock is stuck and a job is unfinished": (EXHAUSTED | {"unfinished_job_count": 1}, "timeout"),
    "the clock is stuck and observe has passed": (EXHAUSTED | {"quiet_seconds": 300}, "clean"),
    "the clock is stuck and a fault is still to come": (EXHAUSTED | {"has_pending_work": True}, None),
}


@pytest.mark.parametrize(("fields", "expected"), VIRTUAL_DECISIONS.values(), ids=VIRTUAL_DECISIONS)
def test_decision_with_observe(fields, expected):
    assert evaluate_termination(ActivitySnapshot(now=10_000, **fields), OBSERVING) == expected


def test_an_expired_lease_does_not_shorten_observe():
    activity = ActivitySnapshot(now=100, **EXPIRED | {"unfinished_job_count": 0, "quiet_seconds": 4})
    assert evaluate_termination(activity, replace(TIMEOUTS, observe=10)) is None


times = st.floats(0, 100)
consumers = st.builds(
    ConsumerSnapshot,
    idle_since=times,
    disrupted_at=st.none() | times,
    resumed_at=st.none() | times,
    oldest_request_at=st.none() | times,
)
snapshots = st.builds(
    ActivitySnapshot,
    now=st.just(100.0),
    idle_seconds=times,
    quiet_seconds=times,
    has_pending_work=st.booleans(),
    open_delivery_count=st.integers(0, 1),
    consumers=st.lists(consumers, max_size=2).map(tuple),
    is_inspection_current=st.booleans(),
    unfinished_job_count=st.integers(0, 1),
    is_listing_complete=st.booleans(),
    unchanged_since=times,
    unchanged_seconds=times,
)


@settings(derandomize=True, max_examples=300)
@given(snapshots)
def test_without_a_lease_only_the_timeout_ends_a_trial_whose_job_may_still_run(activity):
    reason = evaluate_termination(activity, Timeouts(recovery=30))
    if activity.unfinished_job_count or activity.open_delivery_count or not activity.is_listing_complete:
        assert reason in (None, "timeout")
        assert reason is None or activity.idle_seconds > 30


@settings(derandomize=True, max_examples=300)
@given(snapshots)
def test_a_trial_with_no_pending_work_ends_after_the_timeout(activity):
    assert evaluate_termination(replace(activity, has_pending_work=False, idle_seconds=31), TIMEOUTS)


@settings(derandomize=True, max_examples=300)
@given(snapshots, consumers)
def test_a_further_consumer_never_ends_a_trial_sooner(activity, consumer):
    extended = replace(activity, consumers=(*activity.consumers, consumer))
    assert evaluate_termination(activity, TIMEOUTS) or not evaluate_termination(extended, TIMEOUTS)


@settings(derandomize=True, max_examples=300)
@given(snapshots, times)
def test_a_trial_is_clean_only_after_observe(activity, observe):
    is_clean = evaluate_termination(activity, replace(TIMEOUTS, observe=observe)) == "clean"
    is_clean_without_observe = evaluate_termination(activity, TIMEOUTS) == "clean"
    assert is_clean == (is_clean_without_observe and activity.quiet_seconds >= observe)


@settings(derandomize=True, max_examples=300)
@given(snapshots)
def test_exhausted_real_time_ends_a_wait_only_as_a_timeout(activity):
    expected = None if activity.has_pending_work else evaluate_termination(activity, TIMEOUTS) or "timeout"
    assert evaluate_termination(replace(activity, is_real_time_exhausted=True), TIMEOUTS) == expected
