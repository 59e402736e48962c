"""Trials on the virtual clock, and their fallback to the real one."""

import errno
from functools import partial

import pytest
from clock_cases import make_claim_race_case, make_heartbeat_case, make_live_job_case
from evidence_cases import make_app_case
from queuequake.platform.seccomp import RET_ALLOW, Rule, install_filter
from support import get_nonzero_counts, run_scenario

KILL_AFTER_EFFECT = {"do": "kill", "target": "worker", "at": "after-effect", "job": 1}
KILL_BEFORE_EFFECT = KILL_AFTER_EFFECT | {"at": "before-effect"}
LEASES = [3, 30, 3600]
SKEW_FAULTS = [
    {"do": "start", "target": "worker-2", "at": "before-effect"},
    {"do": "clock-skew", "target": "worker-2", "by": "90s", "time": "0s", "for": "1m"},
]


def allow_all_addresses(case):
    return case | {"app": case["app"] | {"allow": ["*"]}}


CASES = {
    # These two wait for the real clock's default `recover_within`, so they start first.
    "timerfd, unrecovered": make_heartbeat_case(3600, "timerfd", faults=[KILL_BEFORE_EFFECT]),
    "app.allow, unrecovered": allow_all_addresses(make_heartbeat_case(3600, faults=[KILL_BEFORE_EFFECT])),
    "timerfd, done": make_heartbeat_case(60, "timerfd"),
    "busy loop, done": make_heartbeat_case(60, "busy-loop"),
    "busy loop, recover_within": make_heartbeat_case(
        3600, "busy-loop", faults=[KILL_BEFORE_EFFECT], recover_within="500ms"
    ),
    "app.allow, virtual": allow_all_addresses(make_heartbeat_case(60, clock="virtual")),
    **{f"lease {lease}": make_live_job_case(lease) for lease in LEASES},
    **{f"claim race, {clock}": make_claim_race_case(clock) for clock in ("real", "virtual")},
    "killed worker": make_heartbeat_case(3600, env={"POLL_INTERVAL": "10"}, faults=[KILL_AFTER_EFFECT]),
    "lease beyond recover_within": make_heartbeat_case(3 * 3600, faults=[KILL_BEFORE_EFFECT]),
    "late duplicate": make_app_case("late-duplicate", sink="plain", recover_within="10s", observe="10s"),
    "replayed dead letter": make_app_case(
        "replays-dead-letters", env={"POLL_INTERVAL": "30"}, jobs=1, recover_within="2h"
    ),
    "skewed worker": make_heartbeat_case(60, workers=2, work="15s", faults=SKEW_FAULTS),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_scenario(tmp_path_factory.mktemp("clock"), {"cases": CASES}, "--parallel", 4)


def get_verdict(case):
    return case["status"], case["guarantee"]


@pytest.mark.parametrize("lease", LEASES)
def test_a_renewed_lease_never_expires_and_no_request_times_out(run, lease):
    case = run.cases[f"lease {lease}"]
    assert (case["status"], get_nonzero_counts(case)) == ("pass", {"once": 1}), run.output
    assert case["metrics"]["restarts"] == 0
    assert case["clock"]["virtual_seconds"] > max(3 * lease, case["clock"]["real_seconds"])


def test_the_job_of_a_killed_worker_returns_after_its_lease(run):
    first, second = (event["t"] for event in run.read_case_events("killed worker", "delivered"))
    assert second - first == pytest.approx(3600, abs=15)
    assert run.cases["killed worker"]["counts"]["applied_twice"] == 1


def test_reports_say_when_a_job_came_back(run):
    assert "recovered after 1 h" in run.output
    for name in ("report.md", "report.html"):
        assert "recovered after 1 h" in (run.output_directory / name).read_text()


def test_the_result_gives_the_clock_and_its_defaults(run):
    clock = run.cases["killed worker"]["clock"]
    assert (clock["mode"], clock["recover_within"], clock["observe"]) == ("virtual", 7200, 300)
    assert clock["fallback_reason"] is None
    assert clock["virtual_seconds"] > 3600 + 300 > 10 * clock["real_seconds"]
    clock = run.cases["claim race, real"]["clock"]
    assert (clock["mode"], clock["recover_within"], clock["fallback_reason"]) == ("real", 30, None)
    assert clock["virtual_seconds"] == clock["real_seconds"]


def test_a_job_that_is_not_back_after_the_full_wait_is_stranded(run):
    case = run.cases["lease beyond recover_within"]
    assert (case["status"], get_nonzero_counts(case)) == ("fail", {"stranded": 1}), run.output
    assert case["clock"]["virtual_seconds"] > 7200


@pytest.mark.parametrize("clock", ["real", "virtual"])
def test_a_claim_race_is_found_on_both_clocks(run, clock):
    case = run.cases[f"claim race, {clock}"]
    assert (case["clock"]["mode"], case["counts"]["applied_twice"] > 0) == (clock, True)


def test_a_late_duplicate_is_observed(run):
    assert run.cases["late duplicate"]["counts"]["applied_twice"] == 1


def test_a_dead_letter_that_is_replayed_is_not_dead(run):
    case = run.cases["replayed dead letter"]
    assert (get_verdict(case), get_nonzero_counts(case)) == (("pass", "held"), {"once": 1}), run.output
    assert case["metrics"]["first_delivery"] > 600


def test_a_worker_whose_clock_runs_ahead_steals_a_lease(run):
    assert len({event["actor"] for event in run.read_case_events("skewed worker", "delivered")}) == 2
    assert run.cases["skewed worker"]["counts"]["applied_twice"] == 1


@pytest.mark.parametrize(
    ("name", "cause"), [("busy loop, done", "keeps running"), ("timerfd, done", "timerfd")]
)
def test_with_a_stuck_clock_a_finished_trial_holds_and_says_why_it_ran_in_real_time(run, name, cause):
    case = run.cases[name]
    assert (get_verdict(case), case["clock"]["mode"]) == (("pass", "held"), "real"), run.output
    assert cause in case["clock"]["fallback_reason"]
    assert any(cause in note for note in case["notes"])


@pytest.mark.parametrize("cause", ["timerfd", "app.allow"])
def test_a_wait_that_was_cut_short_is_inconclusive(run, cause):
    case = run.cases[f"{cause}, unrecovered"]
    assert (get_verdict(case), case["counts"]["stranded"]) == (("inconclusive", "unknown"), 0), run.output
    assert "cut short" in case["reason"]
    assert cause in case["reason"]


def test_a_busy_app_gets_the_whole_of_an_explicit_recover_within(run):
    case = run.cases["busy loop, recover_within"]
    assert (case["status"], get_nonzero_counts(case)) == ("fail", {"stranded": 1}), run.output


def test_a_scenario_that_names_the_virtual_clock_never_falls_back(run):
    case = run.cases["app.allow, virtual"]
    assert get_verdict(case) == ("inconclusive", "unknown")
    assert "needs the virtual clock" in case["reason"]


@pytest.mark.soak
@pytest.mark.parametrize(("clock", "reason"), [(None, "cut short"), ("virtual", "needs the virtual clock")])
def test_a_busy_app_that_does_not_recover_ends_with_a_reason(tmp_path, clock, reason):
    scenario = make_heartbeat_case(3600, "busy-loop", faults=[KILL_BEFORE_EFFECT], clock=clock)
    case = run_scenario(tmp_path, scenario).case
    assert get_verdict(case) == ("inconclusive", "unknown")
    assert reason in case["reason"]
    assert "keeps running" in case["reason"]


def test_without_ptrace_a_case_falls_back_unless_it_needs_the_virtual_clock(tmp_path):
    cases = {
        "default": allow_all_addresses(make_heartbeat_case(60)),
        "virtual": {"queue": "redis-list", "clock": "virtual"},
    }
    deny_ptrace = partial(install_filter, [Rule("ptrace", errno=errno.EPERM)], RET_ALLOW)
    run = run_scenario(tmp_path, {"cases": cases}, preexec_fn=deny_ptrace)
    default, virtual = run.cases["default"], run.cases["virtual"]
    assert (get_verdict(default), default["clock"]["mode"]) == (("pass", "held"), "real"), run.output
    assert get_verdict(virtual) == ("inconclusive", "unknown")
    assert "needs the virtual clock, which cannot run: ptrace" in virtual["reason"]


def test_a_trial_begins_at_its_start_date(tmp_path):
    scenario = make_heartbeat_case(60, clock={"start": "2032-02-29T23:00:00"})
    scenario["app"]["setup"] = f"date -u +%FT%H > {tmp_path}/date"
    case = run_scenario(tmp_path, scenario).case
    assert (case["status"], (tmp_path / "date").read_text()) == ("pass", "2032-02-29T23\n")


@pytest.mark.parametrize("version", ["6.2", pytest.param("8", marks=pytest.mark.soak), "valkey 9"])
def test_a_server_times_out_a_blocking_command_on_virtual_time(tmp_path, version):
    run = run_scenario(
        tmp_path, make_heartbeat_case(60, faults=[KILL_AFTER_EFFECT], observe="1s", server={"redis": version})
    )
    assert (run.case["counts"]["applied_twice"], run.case["metrics"]["restarts"]) == (1, 0), run.output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clock: virtaul", "did you mean 'virtual'"),
        ("clock: {start: tomorrow}", "'tomorrow' is not a date and time"),
        ("clock: {start: 1960-01-01}", "the year 1960"),
        ("clock: {mode: real, start: 2030-01-01}", "`clock.start` needs the virtual clock"),
        ("observe: 5", "unit"),
        ("observe: -5s", "-5s"),
        ("faults: [{do: clock-skew, target: worker, time: 0s, by: soon}]", "'soon'"),
        ("faults: [{do: clock-skew, target: worker, time: 0s, by: 0s}]", "a `by` other than 0"),
        ("faults: [{do: clock-skew, target: worker, time: 0s}]", "by"),
        ("faults: [{do: clock-skew, target: redis, time: 0s, by: 1s}]\ntopology: replica", "with a replica"),
    ],
)
def test_a_bad_value_is_exit_2_with_its_line(tmp_path, line, message):
    run = run_scenario(tmp_path, f"queue: redis-list\njobs: 1\n{line}\n")
    assert run.exit_code == 2, run.output
    assert "test.quake.yaml:3" in run.output
    assert message in run.output
