import pytest
from histories import (
    KILL,
    build_run_result,
    make_applied_events,
    make_clean_history,
    make_completed_job,
    make_delivery,
    make_enqueue_events,
    make_history,
    make_inspection,
    make_kill_events,
    make_lossy_history,
    write_history,
    write_run,
)
from msgspec.structs import replace
from queuequake.check.trial import check_trial
from queuequake.errors import BadInput
from queuequake.history import events as ev
from queuequake.history.manifest import HuntSummary
from queuequake.report.run_result import load_result
from queuequake.report.trial_report import load_trial_report

SOME_LOSS = {"expect_some": {"lost": ">= 1"}}


def make_survived_history(hit=True, **case):
    return make_history(
        make_completed_job("a"), make_kill_events(hit=hit), make_inspection(), **{"faults": [KILL]} | case
    )


def make_timed_history(seconds, **case):
    return make_history(
        make_completed_job("a"), make_inspection(), ev.MetricsCollected(0, {"query_time": seconds}), **case
    )


VERDICTS = {
    "nothing happens": ([make_clean_history()], "pass", "held", ""),
    "an unexpected loss": ([make_lossy_history()], "fail", "broken", "lost was 1, expected 0"),
    "an expected loss": ([make_lossy_history(expect={"lost": "1"})], "pass", "broken", ""),
    "a loss that does not come": ([make_clean_history(expect={"lost": "1"})], "fail", "held", "lost was 0"),
    "a loss in one trial of two": (
        [make_survived_history(), make_lossy_history()],
        "fail",
        "broken",
        "trial 2: lost was 1",
    ),
    "a loss in some trial": (
        [make_survived_history(**SOME_LOSS), make_lossy_history(**SOME_LOSS)],
        "pass",
        "broken",
        "",
    ),
    "a loss in no trial": (
        [make_survived_history(**SOME_LOSS)] * 2,
        "fail",
        "held",
        "no trial had lost >= 1",
    ),
    "a leftover": (
        [make_history(make_completed_job("a"), make_inspection({"a": "ready"}))],
        "fail",
        "unknown",
        "leftover was 1",
    ),
    "no liveness event": ([make_clean_history(live=False)], "inconclusive", "unknown", "still ran jobs"),
    "a stall": (
        [make_history(make_completed_job("a"), make_inspection(), ev.LivenessCheckFailed(0))],
        "fail",
        "broken",
        "stalled was 1",
    ),
    "an unfired fault": ([make_clean_history(faults=[KILL])], "inconclusive", "unknown", "never fired"),
    "idle excuses no misfire": (
        [make_clean_history(faults=[replace(KILL, idle=True)])],
        "inconclusive",
        "unknown",
        "never",
    ),
    "too few firings": (
        [make_survived_history(faults=[replace(KILL, times=2)])],
        "inconclusive",
        "unknown",
        "1 of 2",
    ),
    "fired after the inspection": (
        [make_history(make_completed_job("a"), make_inspection(), make_kill_events(), faults=[KILL])],
        "inconclusive",
        "unknown",
        "never fired",
    ),
    "no hit": ([make_survived_history(hit=False)] * 2, "inconclusive", "unknown", "hit nothing"),
    "a hit in one trial": ([make_survived_history(hit=False), make_survived_history()], "pass", "held", ""),
    "a hit by the time it healed": (
        [
            make_history(
                make_completed_job("a"),
                make_kill_events(hit=False)[0],
                make_inspection(),
                ev.FaultHealed(0, 0, True),
                faults=[KILL],
            )
        ],
        "pass",
        "held",
        "",
    ),
    "meant to be idle": (
        [make_survived_history(hit=False, faults=[replace(KILL, idle=True)])],
        "pass",
        "held",
        "",
    ),
    "nothing accepted": (
        [make_history(make_enqueue_events("a", "fail"), make_inspection())],
        "inconclusive",
        "unknown",
        "no job",
    ),
    "not inspected": (
        [make_history(make_completed_job("a"), make_inspection(None))],
        "inconclusive",
        "unknown",
        "inspected",
    ),
    "unreadable": (
        [make_history(make_enqueue_events("a"), make_inspection(unreadable=1))],
        "inconclusive",
        "unknown",
        "not read",
    ),
    "trouble": (
        [make_history(make_completed_job("a"), make_inspection(), ev.ErrorRecorded(0, "oops"))],
        "inconclusive",
        "unknown",
        "oops",
    ),
    "trouble and a loss": (
        [make_history(make_enqueue_events("a"), make_inspection(), ev.ErrorRecorded(0, "oops"))],
        "fail",
        "broken",
        "lost",
    ),
    "trouble and too little loss": (
        [make_clean_history(faults=[KILL], expect={"lost": "1"})],
        "inconclusive",
        "unknown",
        "never fired",
    ),
    "trouble and an expected loss": (
        [
            make_history(
                make_enqueue_events("a"), make_inspection(), ev.ErrorRecorded(0, "oops"), expect={"lost": "1"}
            )
        ],
        "inconclusive",
        "broken",
        "oops",
    ),
    "a trial never run": (
        [make_clean_history(), None],
        "inconclusive",
        "unknown",
        "trial 2: the trial was not run",
    ),
    "a damaged expectation": (
        [make_clean_history(expect={"lost": "?"})],
        "inconclusive",
        "unknown",
        "corrupt",
    ),
    "a mark need not hit": (
        [make_survived_history(hit=False, faults=[replace(KILL, do="mark")])],
        "pass",
        "held",
        "",
    ),
    "a hit while it lasted forever": (
        [
            make_history(
                make_completed_job("a"),
                make_kill_events(hit=False)[0],
                ev.FaultStillActive(0, 0, True),
                make_inspection(),
                faults=[KILL],
            )
        ],
        "pass",
        "held",
        "",
    ),
    "no trial run": ([None], "inconclusive", "unknown", "not run"),
    "a metric met": ([make_timed_history(0.1, expect={"query_time": "< 200ms"})], "pass", "held", ""),
    "a metric missed": (
        [make_timed_history(0.3, expect={"query_time": "< 200ms"})],
        "fail",
        "held",
        "was 300ms",
    ),
    "unmeasured": (
        [make_clean_history(expect={"recovery": "< 1s"})],
        "inconclusive",
        "unknown",
        "recovery could not",
    ),
    "unmeasured in any": (
        [make_clean_history(expect_some={"recovery": "< 1s"})],
        "inconclusive",
        "unknown",
        "could not",
    ),
}


@pytest.mark.parametrize(("trials", "status", "guarantee", "message"), VERDICTS.values(), ids=VERDICTS)
def test_verdict(tmp_path, trials, status, guarantee, message):
    result = build_run_result(tmp_path, {"default": trials})
    [case] = result.cases
    assert (result.status, case.status, case.guarantee) == (status, status, guarantee)
    assert result.exit_code == {"pass": 0, "fail": 1, "inconclusive": 3}[status]
    assert message in " ".join([*case.unmet, case.reason or ""])
    assert status != "pass" or (case.reason, case.unmet) == (None, [])


@pytest.mark.parametrize(
    ("baseline", "status"),
    [
        ([make_timed_history(0.1), make_timed_history(0.2), make_timed_history(9)], "pass"),
        ([make_timed_history(0.3)], "fail"),
        ([make_clean_history()], "inconclusive"),
        ([make_timed_history(0.1), None], "inconclusive"),
    ],
)
def test_a_metric_is_compared_with_the_median_of_a_sibling(tmp_path, baseline, status):
    slow = make_timed_history(0.5, expect={"query_time": "> 2 * baseline"})
    assert build_run_result(tmp_path, {"slow": [slow], "baseline": baseline}).cases[0].status == status


@pytest.mark.parametrize(
    ("sibling", "status", "message"),
    [
        ({"bare": [make_lossy_history(expect={"lost": "1"})]}, "pass", ""),
        ({"bare": [make_survived_history(expect={"lost": "any"})]}, "fail", "claims to remedy bare"),
        ({"bare": [make_clean_history(faults=[KILL])]}, "inconclusive", "never fired"),
        ({}, "inconclusive", "was not run"),
    ],
)
def test_a_remedy_must_make_the_difference(tmp_path, sibling, status, message):
    case = build_run_result(tmp_path, {"cured": [make_survived_history(remedies="bare")], **sibling}).cases[0]
    assert case.status == status
    assert message in " ".join([*case.unmet, case.reason or ""])


def test_a_failure_outranks_an_inconclusive_case_and_counts_are_summed(tmp_path):
    result = build_run_result(
        tmp_path,
        {"a": [None], "b": [make_lossy_history(), make_lossy_history(), make_survived_history(hit=False)]},
    )
    case = result.cases[1]
    assert result.exit_code == 1
    assert (case.trials, case.jobs, case.counts["lost"], case.counts["once"]) == (3, 5, 2, 3)
    assert [(fault.do, fault.fired, fault.hit) for fault in case.faults] == [("kill", 3, 2)]


def test_a_run_of_nothing_is_no_pass(tmp_path):
    assert build_run_result(tmp_path, {}).status == "inconclusive"


def test_trials_already_checked_are_not_read_again(tmp_path):
    path = write_run(tmp_path, {"default": [make_lossy_history()]}) / "trials/0/1/history.jsonl"
    trial = load_trial_report(path)
    from_disk = load_result(tmp_path)
    path.unlink()
    assert load_result(tmp_path, {path: trial}) == from_disk


@pytest.mark.parametrize("other", [{"scenario": "bank"}, {"name": "default"}, {"trial": 2}], ids=str)
def test_a_history_of_another_case_or_trial_is_no_evidence(tmp_path, other):
    start_event, *rest = make_clean_history()
    path = write_run(tmp_path, {"mine": [make_clean_history()]}) / "trials/0/1/history.jsonl"
    write_history(path, [replace(start_event, **{"name": "mine"} | other), *rest])
    [case] = load_result(tmp_path).cases
    assert (case.status, case.trials) == ("inconclusive", 0)
    assert "the history belongs to trial" in case.reason


def test_a_history_cut_at_any_byte_is_inconclusive(tmp_path):
    path = write_history(tmp_path / "history.jsonl", make_lossy_history())
    complete = path.read_bytes()
    for length in range(len(complete) - 1):
        path.write_bytes(complete[:length])
        trial = check_trial(path)
        assert "truncated" in trial.inconclusive_reason
        assert not trial.is_guarantee_broken


@pytest.mark.parametrize(
    "events",
    [
        make_clean_history()[1:],
        make_clean_history() + make_clean_history(),
        make_history(make_enqueue_events("a")[1], make_applied_events("a"), make_inspection()),
        make_history(make_completed_job("a"), make_completed_job("a"), make_inspection()),
        make_history(make_completed_job("a"), make_kill_events(), make_inspection()),
    ],
)
def test_a_history_that_contradicts_itself_is_inconclusive(tmp_path, events):
    assert "corrupt" in check_trial(write_history(tmp_path / "history.jsonl", events)).inconclusive_reason


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "history.jsonl").write_text('{"event": "commenced", "format": 3}\n')
    with pytest.raises(BadInput, match="has format 3"):
        check_trial(tmp_path / "history.jsonl")


def test_a_rejected_setting_is_bad_input(tmp_path):
    events = make_history(ev.ErrorRecorded(0, "redis refused a setting", "Bad directive", bad_input=True))
    trial = check_trial(write_history(tmp_path / "history.jsonl", events))
    assert trial.bad_input == "redis refused a setting\nBad directive"


def test_the_trace_of_a_lost_job(tmp_path):
    events = make_history(
        ev.ActorStarted(0, "worker-1"),
        make_enqueue_events("b"),
        make_delivery("b"),
        make_kill_events("b"),
        make_inspection(),
        ev.KeyLocated(0, "b", ["redis key unacked"]),
        faults=[KILL],
    )
    [trace] = build_run_result(tmp_path, {"default": [events]}).cases[0].evidence.stories
    assert [step.text for step in trace.steps] == [
        "offered to producer-1",
        "accepted",
        "delivered to worker-1",
        "FAULT: kill worker-1 at before-effect",
        "never seen again; inspect does not list it, though its key appears in redis key unacked",
    ]


def test_blocked_addresses_are_summed_and_explain_a_failed_canary(tmp_path):
    events = make_history(
        ev.ErrorRecorded(0, "the first canary was not enqueued"),
        ev.ConnectionBlocked(0, "db.test:5432", "producer-1", 2),
    )
    [case] = build_run_result(tmp_path, {"default": [events, events]}).cases
    assert [(each.address, each.actor, each.count) for each in case.blocked] == [
        ("db.test:5432", "producer-1", 4)
    ]
    assert "The likely cause: producer-1 was refused a connection to db.test:5432" in case.reason
    assert any("db.test:5432 (producer-1, 4 times)" in note for note in case.notes)


@pytest.mark.parametrize(("hit", "status"), [(9, "inconclusive"), (10, "pass")])
def test_a_hunt_needs_enough_schedules_that_hit(tmp_path, hit, status):
    assert (
        build_run_result(tmp_path, {}, hunt=HuntSummary(budget=1, spent=1, schedules=50, hit=hit)).status
        == status
    )


def test_only_trials_that_hit_are_marked(tmp_path):
    trials = [
        make_history(make_completed_job("a"), make_kill_events(hit=hit), make_inspection(), faults=[KILL])
        for hit in (True, False)
    ]
    [case] = build_run_result(tmp_path, {"default": trials}).cases
    assert [sample.hit for sample in case.samples] == [True, False]
