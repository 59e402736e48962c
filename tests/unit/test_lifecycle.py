"""Finding the steps in recordings that are written out here."""

from itertools import chain

import pytest
from queuequake.explore.lifecycle import WireRecording
from queuequake.explore.steps import ANCHOR_FAULT_ID, ExchangeStep
from queuequake.explore.sweep.failure_modes import group_equivalent_kills, list_failure_modes
from queuequake.history import events as ev

BEFORE_EFFECT_PHASE, AFTER_EFFECT_PHASE = "before the effect", "after the effect"


def build_recording(idle, *lifecycles):
    """Each line is `SHAPE > REPLY`, with `@N` for another connection, or `effect`."""
    events = []

    def add_events(lines, key):
        for line in lines:
            t = float(len(events))
            if line == "effect":
                events.append(ev.EffectApplied(t, key, "worker-1"))
                continue
            request, _, rest = line.partition(" > ")
            reply, _, connection = rest.partition(" @")
            source = {"actor": "worker-1", "store": "redis", "connection": int(connection or 1)}
            events.append(
                ev.ExchangeCompleted(t, **source, asked=t - 0.5, text=request, shape=request, reply=reply)
            )

    events.append(ev.FaultFired(0.0, 0, ["sink"], hit=False))
    add_events(idle, None)
    for number, lifecycle in enumerate(lifecycles):
        events.append(ev.EnqueueRequested(float(len(events)), f"job-{number}", "producer-1"))
        add_events(lifecycle, f"job-{number}")
    events.append(ev.FaultFired(float(len(events)), 1, ["sink"], hit=False))
    return WireRecording(events)


def list_exchange_steps(recording):
    return [step for step in recording.find_steps("worker") if isinstance(step, ExchangeStep)]


def get_step_names(recording):
    return [(step.reply.match, step.phase) for step in list_exchange_steps(recording)]


def test_idle_polls_are_no_steps_but_an_ack_that_answers_nil_is():
    lifecycle = ["reap > empty", "pop > value", "hold > value", "effect", "ack > empty", "pop > empty"]
    recording = build_recording(["reap > empty", "pop > empty"], lifecycle, lifecycle, lifecycle)
    assert get_step_names(recording) == [
        ("pop", BEFORE_EFFECT_PHASE),
        ("hold", BEFORE_EFFECT_PHASE),
        ("ack", AFTER_EFFECT_PHASE),
    ]
    pop, hold, ack = list_exchange_steps(recording)
    assert pop.request is None
    assert hold.request.match == "hold"
    assert (ack.point, ack.reply.reply) == (("after-effect", None), "empty")


def test_a_commit_is_counted_from_the_work_that_it_commits():
    poll = ["BEGIN > ok", "claim > empty", "COMMIT > ok"]
    work = ["BEGIN > ok", "claim > value", "COMMIT > ok @2", "COMMIT > ok", "effect", *poll]
    recording = build_recording(poll, work, poll + work, poll * 2 + work)
    assert get_step_names(recording) == [("claim", BEFORE_EFFECT_PHASE), ("COMMIT", BEFORE_EFFECT_PHASE)]
    commit = list_exchange_steps(recording)[1]
    assert (commit.anchor.match, commit.anchor.reply, commit.request.nth) == ("claim", "value", 1)
    assert commit.request.connection == commit.reply.connection == ANCHOR_FAULT_ID


def test_a_request_that_is_sent_twice_is_two_steps():
    lifecycle = ["pop > value", "effect", "save > empty", "save > empty"]
    steps = list_exchange_steps(build_recording([], lifecycle, lifecycle, lifecycle))
    assert [(step.request.nth, step.reply.nth) for step in steps[1:]] == [(1, 1), (2, 2)]


def test_an_earlier_request_whose_text_holds_the_match_is_counted():
    lifecycle = ["pop > value", "effect", "HDEL job > ok", "DEL job > ok"]
    assert list_exchange_steps(build_recording([], lifecycle, lifecycle, lifecycle))[-1].request.nth == 2


def test_what_only_some_jobs_did_is_reported_and_not_swept():
    lifecycle = ["pop > value", "effect", "ack > ok"]
    recording = build_recording([], lifecycle, [*lifecycle, "trim > value"], lifecycle)
    assert get_step_names(recording) == [("pop", BEFORE_EFFECT_PHASE), ("ack", AFTER_EFFECT_PHASE)]
    assert recording.find_irregular_shapes("worker") == ["trim"]


def test_a_worker_that_sends_the_same_busy_or_idle_has_no_steps():
    lifecycle = ["call > value", "effect", "call > value"]
    assert list_exchange_steps(build_recording(["call > value"] * 4, lifecycle, lifecycle, lifecycle)) == []


def test_a_periodic_job_in_the_idle_sample_does_not_hide_the_steps():
    lifecycle = ["pop > value", "effect", "ack > value"]
    recording = build_recording(
        ["pop > value", "ack > value", "pop > empty"], lifecycle, lifecycle, lifecycle
    )
    assert get_step_names(recording) == [("pop", BEFORE_EFFECT_PHASE), ("ack", AFTER_EFFECT_PHASE)]


def test_a_fetch_is_not_counted_from_a_periodic_request_that_happened_to_precede_it():
    lifecycle = ["monitor > value", "pop > value", "effect", "pop > empty"]
    fetch = list_exchange_steps(build_recording(["pop > empty"], lifecycle, lifecycle, lifecycle))[-1]
    assert (fetch.reply.match, fetch.reply.nth, fetch.anchor) == ("pop", 1, None)


def test_a_periodic_job_does_not_hide_an_ack_that_answers_with_a_status():
    lifecycle = ["pop > value", "effect", "ack > ok"]
    idle = ["pop > value", "ack > ok", *["pop > empty"] * 20] * 2
    recording = build_recording(idle, lifecycle, lifecycle, lifecycle)
    assert get_step_names(recording) == [("pop", BEFORE_EFFECT_PHASE), ("ack", AFTER_EFFECT_PHASE)]


def test_a_heartbeat_that_falls_into_every_job_is_no_step():
    lifecycle = ["pop > value", "heartbeat > value", "effect"]
    idle = ["heartbeat > value", *["pop > empty"] * 3] * 4
    recording = build_recording(idle, lifecycle, lifecycle, lifecycle)
    assert get_step_names(recording) == [("pop", BEFORE_EFFECT_PHASE)]


def test_the_quiet_window_lies_between_two_periodic_jobs():
    lifecycle = ["pop > value", "effect", "ack > ok"]
    idle = ["pop > value", "ack > ok", *["pop > empty"] * 18] * 2
    recording = build_recording(idle, lifecycle, lifecycle, lifecycle)
    steps = recording.find_steps("worker")
    window = recording.find_quiet_window(steps[-1], steps)
    assert (window.fetch.match, window.delay, window.duration) == ("pop", 2.25, 17.75)


def list_kill_groups(*lifecycles):
    recording = build_recording(["pop > empty"], *lifecycles)
    modes = list(list_failure_modes(recording.find_steps("worker"), recording))
    groups = group_equivalent_kills(modes, recording)
    assert sorted(map(modes.index, chain(*groups))) == list(range(len(modes)))
    return [
        [f"{mode.request} {'done' if mode.has_step_run else 'pending'}" for mode in group]
        for group in groups
        if group[0].is_kill
    ]


def test_kills_share_a_trial_until_the_state_changes():
    lifecycle = ["pop > value", "effect", "BEGIN > ok", "INSERT > ok", "COMMIT > ok", "ack > ok"]
    assert list_kill_groups(lifecycle, lifecycle, lifecycle) == [
        ["the effect pending", "pop done"],
        ["the effect done", "BEGIN pending", "BEGIN done", "INSERT pending", "INSERT done", "COMMIT pending"],
        ["COMMIT done", "ack pending"],
        ["ack done"],
    ]


@pytest.mark.parametrize("statement", ["INSERT > ok @2", "INSERT; COMMIT > ok", "CALL settle > ok"])
def test_a_kill_after_a_statement_that_may_have_committed_has_its_own_trial(statement):
    lifecycle = ["pop > value", "effect", "BEGIN > ok", statement]
    assert list_kill_groups(lifecycle, lifecycle, lifecycle)[-1] == [f"{statement.split(' >')[0]} done"]


def test_kills_share_no_trial_if_any_job_had_a_request_between_them():
    lifecycle = ["pop > value", "effect", "ack > ok"]
    irregular = ["pop > value", "effect", "trim > value", "ack > ok"]
    assert ["ack pending"] in list_kill_groups(lifecycle, irregular, lifecycle)
