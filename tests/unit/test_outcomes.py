import pytest
from histories import (
    KILL,
    check_history,
    filter_nonzero,
    make_applied_events,
    make_completed_job,
    make_delivery,
    make_enqueue_events,
    make_inspection,
    make_kill_events,
    make_skipped_events,
    report_history,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.check.outcomes import OUTCOMES
from queuequake.history import events as ev
from queuequake.scenario.model import App, Batch

ONE_JOB = {
    "once": ([make_enqueue_events("j"), make_applied_events("j"), make_inspection()], {"once": 1}),
    "absorbed": (
        [make_completed_job("j"), make_skipped_events("j"), make_inspection()],
        {"absorbed": 1, "duplicates": 1},
    ),
    "killed before its effect": (
        [make_enqueue_events("j"), make_delivery("j"), make_applied_events("j"), make_inspection()],
        {"absorbed": 1, "duplicates": 1},
    ),
    "twice": (
        [make_completed_job("j"), make_applied_events("j"), make_inspection()],
        {"applied_twice": 1, "duplicates": 1},
    ),
    "lost": ([make_enqueue_events("j"), make_inspection()], {"lost": 1}),
    "lost after delivery": ([make_enqueue_events("j"), make_delivery("j"), make_inspection()], {"lost": 1}),
    "suppressed": (
        [make_enqueue_events("j"), make_skipped_events("j", owner="other"), make_inspection()],
        {"lost": 1},
    ),
    "stranded": ([make_enqueue_events("j"), make_inspection({"j": "running"})], {"stranded": 1}),
    "stranded though unknown": (
        [make_enqueue_events("j", None), make_inspection({"j": "delayed"})],
        {"stranded": 1},
    ),
    "dead": ([make_enqueue_events("j"), make_inspection({"j": "dead"})], {"dead": 1}),
    "leftover": ([make_completed_job("j"), make_inspection({"j": "ready"})], {"once": 1, "leftover": 1}),
    "applied and dead": ([make_completed_job("j"), make_inspection({"j": "dead"})], {"once": 1}),
    "rejected": ([make_enqueue_events("j", "fail"), make_inspection(None)], {"unaccepted": 1}),
    "unknown": ([make_enqueue_events("j", "unknown"), make_inspection()], {"unaccepted": 1}),
    "unknown but applied": (
        [make_enqueue_events("j", None), make_applied_events("j"), make_inspection()],
        {"once": 1},
    ),
    "phantom": (
        [make_enqueue_events("j", "fail"), make_applied_events("j"), make_inspection()],
        {"phantom": 1},
    ),
    "rolled back": ([make_enqueue_events("j", rollback=True), make_inspection()], {"unaccepted": 1}),
    "rolled back, still in the store": (
        [make_enqueue_events("j", rollback=True), make_inspection({"j": "delayed"})],
        {"unaccepted": 1, "leftover": 1},
    ),
    "rolled back and applied": (
        [make_enqueue_events("j", rollback=True), make_applied_events("j"), make_inspection()],
        {"phantom": 1},
    ),
    "foreign": (
        [make_completed_job("j"), make_applied_events("x"), make_inspection()],
        {"once": 1, "phantom": 1},
    ),
    "inspection failed": ([make_enqueue_events("j"), make_inspection(None)], {"unverified": 1}),
    "never inspected": ([make_enqueue_events("j")], {"unverified": 1}),
    "unreadable": ([make_enqueue_events("j"), make_inspection(unreadable=1)], {"unverified": 1}),
    "applied too late": (
        [make_enqueue_events("j"), make_inspection(), make_applied_events("j")],
        {"lost": 1},
    ),
    "committed": ([make_enqueue_events("j", None), make_inspection(committed=["j"])], {"lost": 1}),
    "not committed": (
        [make_enqueue_events("j", None), make_applied_events("j"), make_inspection(committed=[])],
        {"phantom": 1},
    ),
    "committed cannot undo an ok": ([make_enqueue_events("j"), make_inspection(committed=[])], {"lost": 1}),
    "own effects: twice": (
        [make_completed_job("j"), make_inspection(effects={"j": 2})],
        {"applied_twice": 1},
    ),
    "own effects: none": ([make_completed_job("j"), make_inspection(effects={})], {"lost": 1}),
    "own effects: absorbed": (
        [make_completed_job("j"), make_applied_events("j"), make_inspection(effects={"j": 1})],
        {"absorbed": 1, "duplicates": 1},
    ),
    "stalled": (
        [make_completed_job("j"), make_inspection(), ev.LivenessCheckFailed(0)],
        {"once": 1, "stalled": 1},
    ),
}

REFS = {
    "told after the effect": (
        [
            make_enqueue_events("j", None),
            make_applied_events("17"),
            ev.EnqueueAnswered(0, "j", "ok", "17"),
            make_inspection(),
        ],
        {"once": 1},
    ),
    "in the listing": (
        [make_enqueue_events("j", ref="17"), make_inspection({"17": "ready"})],
        {"stranded": 1},
    ),
    "never told": (
        [
            make_enqueue_events("a", ref="1"),
            make_applied_events("1"),
            make_enqueue_events("b", None),
            make_applied_events("2"),
            make_inspection(),
        ],
        {"once": 2},
    ),
    "an untold name hides no loss": (
        [
            make_enqueue_events("a", ref="1"),
            make_enqueue_events("b", None),
            make_applied_events("2"),
            make_inspection(),
        ],
        {"lost": 1, "once": 1},
    ),
    "no unknown enqueue to explain it": (
        [make_enqueue_events("a", ref="1"), make_applied_events("2"), make_inspection()],
        {"lost": 1, "phantom": 1},
    ),
    "seen before the unknown enqueue": (
        [
            make_enqueue_events("a", ref="1"),
            make_applied_events("1"),
            make_applied_events("2"),
            make_enqueue_events("b", None),
            make_inspection(),
        ],
        {"once": 1, "phantom": 1, "unaccepted": 1},
    ),
    "a trial without refs pairs nothing": (
        [
            make_completed_job("a"),
            make_enqueue_events("b", None),
            make_applied_events("2"),
            make_inspection(),
        ],
        {"once": 1, "phantom": 1, "unaccepted": 1},
    ),
    "committed under an untold name": (
        [
            make_enqueue_events("a", ref="1"),
            make_applied_events("1"),
            make_enqueue_events("b", None),
            make_inspection(committed=["1", "2"]),
        ],
        {"once": 1, "lost": 1},
    ),
    "issued again after a crash": (
        [
            make_enqueue_events("a", ref="1"),
            make_enqueue_events("b", ref="1"),
            make_applied_events("1"),
            make_inspection(),
        ],
        {"once": 1, "lost": 1},
    ),
    "issued again after its job ran": (
        [
            make_enqueue_events("a", ref="1"),
            make_applied_events("1"),
            make_enqueue_events("b", ref="1"),
            make_applied_events("1"),
            make_inspection(),
        ],
        {"once": 2},
    ),
}


@pytest.mark.parametrize(("events", "counts"), (ONE_JOB | REFS).values(), ids=ONE_JOB | REFS)
def test_outcome(events, counts):
    assert filter_nonzero(check_history(*events).counts) == counts


def test_a_ref_is_paired_with_an_unknown_enqueue_only_on_evidence():
    events = [
        make_enqueue_events("a", ref="1"),
        make_applied_events("1"),
        make_enqueue_events("b", None),
        make_enqueue_events("c", None),
        make_applied_events("2"),
    ]
    identified = check_history(*events, ev.RefIdentified(0, "b", "2"), make_inspection(committed=["a", "b"]))
    assert (identified.inconclusive_reason, filter_nonzero(identified.counts)) == (
        None,
        {"once": 2, "unaccepted": 1},
    )
    misattributed = check_history(
        *events, ev.RefIdentified(0, "c", "2"), make_inspection(committed=["a", "b"])
    )
    assert filter_nonzero(misattributed.counts) == {"once": 1, "lost": 1, "phantom": 1}
    assert (
        "the name 2, which no producer reported"
        in check_history(*events, make_inspection()).inconclusive_reason
    )


@pytest.mark.parametrize(("events", "outcome"), [([], "unverified"), (make_applied_events("7"), "once")])
def test_an_entry_that_may_belong_to_a_job_is_inconclusive(events, outcome):
    trial = check_history(
        make_enqueue_events("a", ref="7"), events, make_inspection(ambiguous={"a": "cleanup"})
    )
    assert filter_nonzero(trial.counts) == {outcome: 1}
    assert "an entry of cleanup with an argument that equals ref=7" in trial.inconclusive_reason


@pytest.mark.parametrize(
    ("before", "after", "hit_count"),
    [
        (make_completed_job("a"), make_inspection(), 0),
        (make_completed_job("a"), make_skipped_events("a") + make_inspection(), 1),
        (make_completed_job("a"), make_inspection({"a": "running"}), 1),
        (
            make_enqueue_events("a") + make_applied_events("a", "worker-2"),
            make_skipped_events("a") + make_inspection(),
            0,
        ),
        (make_enqueue_events("a"), make_inspection(), 1),
        ([], make_enqueue_events("a") + make_inspection(), 0),
    ],
    ids=["finished", "redelivered", "leftover", "another worker's", "lost", "lost after the heal"],
)
def test_later_events_can_reveal_a_hit(before, after, hit_count):
    assert check_history(before, make_kill_events(hit=False), after, faults=[KILL]).hit_counts == [hit_count]


def test_the_sink_is_ignored_where_the_apps_own_count_is_missing():
    app = App(worker="w", inspect="i", effects="e")
    trial = check_history(make_completed_job("j"), make_applied_events("j"), make_inspection(), app=app)
    assert filter_nonzero(trial.counts) == {"unverified": 1, "duplicates": 1}
    assert trial.inconclusive_reason


def test_jobs_that_were_never_offered_are_accounted_for():
    trial = check_history(make_completed_job("j"), make_inspection(), jobs=[Batch(count=5)])
    assert (trial.job_count, filter_nonzero(trial.counts)) == (5, {"once": 1, "unaccepted": 4})


def test_a_listed_entry_that_is_no_job_is_mentioned_and_not_counted():
    report = report_history(make_completed_job("j"), make_inspection({"nightly": "delayed"}))
    assert filter_nonzero(report.result.counts) == {"once": 1}
    assert list(report.note_counts.values()) == [1]


KEYS = [f"k{number}" for number in range(5)]
NAMES = st.sampled_from([*KEYS, "r0", "r1", "r2", "stranger"])


@st.composite
def draw_history(draw):
    """The events of up to five jobs, whose calls to the sink come in any order, and an inspection."""
    events = []
    calls = st.builds(
        lambda call, name: call(name),
        st.sampled_from([make_delivery, make_applied_events, make_skipped_events]),
        NAMES,
    )
    for key in KEYS[: draw(st.integers(1, 5))]:
        answer = draw(st.sampled_from(["ok", "fail", "unknown", None]))
        ref = draw(st.sampled_from([None, "r0", "r1", "r2"])) if answer == "ok" else None
        events += [
            make_enqueue_events(key, answer, ref, draw(st.booleans())),
            *draw(st.lists(calls, max_size=4)),
        ]
    inspection = {
        "held": draw(st.dictionaries(NAMES, st.sampled_from(["ready", "running", "delayed", "dead"]))),
        "committed": draw(st.none() | st.lists(NAMES)),
        "effects": draw(st.none() | st.dictionaries(NAMES, st.integers(0, 3))),
    }
    return events, inspection


@settings(derandomize=True, deadline=None, max_examples=200)
@given(draw_history(), st.booleans(), st.integers(0, 1))
def test_the_outcomes_add_up(drawn, failed, unreadable):
    events, inspection = drawn
    report = report_history(
        *events, make_inspection(**inspection | ({"held": None} if failed else {}), unreadable=unreadable)
    )
    trial = report.result
    offered_keys = {event.key for part in events for event in part if isinstance(event, ev.EnqueueRequested)}
    foreign = {trace.key for trace in report.evidence.stories} - offered_keys
    unapplied_foreign = {event.key for part in events for event in part} - offered_keys - foreign
    beyond = sum(trial.counts[name] for name in OUTCOMES) - len(offered_keys) - len(foreign)
    assert trial.job_count == len(offered_keys)
    assert 0 <= beyond <= len(unapplied_foreign)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(draw_history(), st.sampled_from([None, "own"]), st.integers(0, 3), st.integers(0, 50))
def test_no_number_of_duplicates_hides_one_loss(drawn, ref, deliveries, duplicates):
    events, inspection = drawn
    lost_job = [make_enqueue_events("victim", ref=ref), make_delivery(ref or "victim") * deliveries]
    report = report_history(
        *lost_job, *events, make_applied_events("k0") * duplicates, make_inspection(**inspection)
    )
    assert report.result.is_guarantee_broken
    assert ("victim", "lost") in [(trace.key, trace.outcome) for trace in report.evidence.stories]
