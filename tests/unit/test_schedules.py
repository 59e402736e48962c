"""`periodic`: its input, its due times, and the assignment of ticks to them."""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from histories import build_run_result, check_history, filter_nonzero, make_history, make_inspection
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.history import events as ev
from queuequake.plan.cases import plan_scenario
from queuequake.report import messages
from queuequake.report.formats import html
from queuequake.scenario.cron import iterate_due_times, parse_cron
from queuequake.scenario.load import load_scenario_file
from queuequake.scenario.model import PeriodicSpec

WALL_ORIGIN = 1_800_000_000
# The window is from 10 s to 310 s, so the cron schedule is due at 60, 120, 180, 240 and 300.
SCHEDULE = ev.ScheduleStarted(10, ends_at=310, wall_origin=WALL_ORIGIN, due_times=list(range(60, 361, 60)))
CRON = PeriodicSpec(cron="* * * * *", lasts=300)
EVERY = PeriodicSpec(every=60, lasts=300)


def make_schedule_events(ticks):
    """Each of `ticks` is a time, or a time and a key."""
    pairs = [each if isinstance(each, tuple) else (each, f"tick-{n}") for n, each in enumerate(ticks)]
    events = [SCHEDULE, *(ev.TickReceived(t, key, "worker-1") for t, key in pairs)]
    return [*sorted(events, key=lambda event: event.t), *make_inspection()]


def count_violations(periodic, ticks):
    trial = check_history(make_schedule_events(ticks), periodic=periodic, jobs=[])
    assert trial.inconclusive_reason is None
    assert filter_nonzero(trial.counts).keys() <= {"ticks_missed", "ticks_repeated"}
    return trial.counts["ticks_missed"], trial.counts["ticks_repeated"]


@pytest.mark.parametrize(
    ("periodic", "ticks", "expected"),
    [
        (CRON, [60, 119.5, 200, 240, 330], (0, 0)),
        (CRON, [], (5, 0)),
        (CRON, [(5, "x"), (6, "x"), 60, 120, 180, 240, 300, (360, "y"), (361, "y")], (0, 0)),
        (CRON, [60, (120, "x"), (181, "x"), 240, 300], (1, 1)),
        (CRON, [60, 120, 121, 240, 300], (1, 1)),
        (CRON, [60, 120, (241, f"tick-{WALL_ORIGIN + 180}"), 242, 300], (0, 0)),
        (CRON, [60, 120, (241, f"tick-{WALL_ORIGIN + 180}000"), 242, 300], (0, 0)),
        (CRON, [60, (120, "x"), (121, f"tick-{WALL_ORIGIN + 180}"), 240, 300], (1, 1)),
        (CRON, [60, (150, f"tick-{WALL_ORIGIN + 180}"), 240, 300], (2, 1)),
        (CRON, [60, (125, f"tick-{WALL_ORIGIN - 60}"), 180, 240, 300], (1, 0)),
        (
            CRON,
            [(11, f"tick-{WALL_ORIGIN - 120}"), (12, f"tick-{WALL_ORIGIN - 60}"), *range(60, 301, 60)],
            (0, 0),
        ),
        (EVERY, [33, 93, 153, 213, 273], (0, 0)),
        (EVERY, [75, 135, 195, 255], (0, 0)),
        (EVERY, [65, 93, 153, 213, 273], (0, 0)),
        (EVERY, [33, 93, 190, 213, 273], (0, 0)),
        (EVERY, [33, 93, 213, 214, 273], (1, 1)),
        (EVERY, [33, 93], (3, 0)),
        (EVERY, [213, 273], (2, 0)),
        (EVERY, [], (4, 0)),
        (EVERY, [20, 110, 200, 290], (1, 0)),
        # In the phase of the tick at 50, the one at 20 belongs to a due time before the window.
        (EVERY, list(range(20, 310, 30)), (0, 4)),
    ],
)
def test_missed_and_repeated_ticks(periodic, ticks, expected):
    assert count_violations(periodic, ticks) == expected


def test_a_drifting_interval_misses_nothing():
    every = PeriodicSpec(every=1, lasts=300)
    assert count_violations(every, [9 + 1.02 * index for index in range(300)]) == (0, 0)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from([CRON, EVERY]),
    st.lists(st.lists(st.tuples(st.floats(0, 9), st.booleans()), max_size=3), min_size=5, max_size=5),
)
def test_a_repeated_tick_never_hides_a_missed_one(periodic, calls_by_due_time):
    ticks = [5, 360] + [
        (60 * number + delay, f"tick-{number}-{index * has_own_key}")
        for number, calls in enumerate(calls_by_due_time, 1)
        for index, (delay, has_own_key) in enumerate(calls)
    ]
    missed_count = sum(not calls for calls in calls_by_due_time)
    repeated_count = sum(len(calls[1:]) for calls in calls_by_due_time)
    assert count_violations(periodic, ticks) == (missed_count, repeated_count)


def test_a_window_without_a_due_time_is_inconclusive():
    schedule = ev.ScheduleStarted(10, ends_at=20, wall_origin=WALL_ORIGIN, due_times=[60])
    trial = check_history(schedule, make_inspection(), periodic=CRON, jobs=[])
    assert trial.inconclusive_reason.startswith("no tick fell due")


def test_reports_show_the_ticks(tmp_path):
    history = make_history(make_schedule_events([60, 125, 126, 240, 300]), periodic=CRON, jobs=[])
    result = build_run_result(tmp_path, {"default": [history]})
    [case] = result.cases
    assert case.properties == {"ticks_due": 5, "ticks_missed": 1, "ticks_repeated": 1, "tick_delay": 5}
    assert messages.build_headline(result).text.startswith("1 missed and 1 repeated of 5 due ticks")
    assert "No tick for the due time: 2027-01-15T08:03:00+00:00." in case.notes
    page = html.render(result)
    assert (page.count('class="tick"'), page.count("tick missed at"), page.count(" repeated at")) == (4, 1, 1)


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-28T00:00+01:00", ["28 03:00+0200", "29 02:30+0200"]),
        ("30 2 * * *", "2027-10-31T00:00+02:00", ["31 02:30+0200", "01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+0100"]),
        ("30 * * * *", "2027-03-28T01:00+01:00", ["28 01:30+0100", "28 03:30+0200"]),
        ("30 * * * *", "2027-10-31T02:00+02:00", ["31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]),
    ],
)
def test_due_times_across_daylight_saving_time(expression, start, expected):
    due_times = iterate_due_times(expression, "Europe/Berlin", datetime.fromisoformat(start).timestamp())
    moments = [datetime.fromtimestamp(t, ZoneInfo("Europe/Berlin")) for t in islice(due_times, len(expected))]
    assert [f"{moment:%d %H:%M%z}" for moment in moments] == expected


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.just("*") | st.text("0123456789*/,-LW#MON²", min_size=1, max_size=5), min_size=4, max_size=7)
)
def test_any_text_is_a_cron_expression_or_a_value_error(fields):
    expression = None
    with suppress(ValueError):
        expression = parse_cron(" ".join(fields))
    if expression:
        assert next(iterate_due_times(expression, "UTC", WALL_ORIGIN)) > WALL_ORIGIN


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("periodic:\n  for: 1h\n  cron: 61 * * * *", 4, "not a cron expression: bad minute"),
        ("periodic:\n  for: 1h\n  cron: 0 0 30 2 *", 4, "not a cron expression"),
        ("periodic:\n  for: 1h\n  every: 1m\n  timezone: Europe/Berln", 5, "did you mean 'Europe/Berlin'"),
        ("periodic:\n  for: 1h\n  every: 1m\n  timezone: ../../etc/passwd", 5, "unknown time zone"),
        ("periodic: {for: 1h}", 2, "either `cron` or `every`"),
        ("periodic: {every: 1s}", 2, "needs the key 'for'"),
        ("periodic: {every: 1h, for: 1h}", 2, "at most half"),
        ("periodic: {every: 0, for: 1h}", 2, "above 0"),
        ("periodic:\n  every: 10ms\n  for: 1h", 4, "limit of 100,000 ticks"),
        ("periodic: {every: 1s, for: 1m, prefix: k}", 2, "could match the key of a job"),
        ("periodic: {every: 1s, for: 1m, effect: report}", 2, "unknown effect"),
        ("jobs: 0", 2, "or 0 with `periodic`"),
        ("expect: {ticks_missed: 0}", 2, "without `periodic`"),
        ("jobs: [{count: 1, group: a}, 5]\nexpect: {out_of_order: 0}", 3, "two jobs of one `group`"),
        ("jobs: [{count: 1, delay: 1s}]\nexpect: {early: 0}", 3, "`delay` is over 1s"),
        ("expect: {max_in_flight_per_group: 1}", 2, "a batch with `group`"),
        (
            "cases:\n  a: {}\n  b: {work: 1s, expect: {overlaps: '> a'}}",
            4,
            "the case a does not check overlaps",
        ),
    ],
)
def test_bad_input_names_its_line(tmp_path, text, line, message):
    (path := tmp_path / "bad.yaml").write_text(f"queue: postgres\n{text}\n")
    with pytest.raises(BadInput) as error:
        plan_scenario(load_scenario_file(path))
    assert f"bad.yaml:{line}" in str(error.value)
    assert message in str(error.value)
