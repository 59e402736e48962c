"""Durations, expectations, and the lines that producers and inspectors print."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.units import parse_duration, parse_duration_range, parse_fault_duration
from queuequake.trial.actors.line_producer import parse_answer
from queuequake.trial.inspection.inspector import parse_count_line, parse_state_line

QUICK_SETTINGS = settings(derandomize=True, max_examples=300, deadline=None)
TOKENS = st.sampled_from(
    [*"0159.<>=* \t?", "..", "ms", "s", "any", "forever", "ok", "ready", "k-1", "٣", "²"]
)
LINES = st.lists(TOKENS, max_size=8).map("".join) | st.text()


@QUICK_SETTINGS
@given(LINES)
@pytest.mark.parametrize(
    "parse",
    [
        parse_duration,
        parse_duration_range,
        parse_fault_duration,
        parse_expectation,
        parse_state_line,
        parse_count_line,
    ],
)
def test_any_text_is_read_or_refused(parse, text):
    with suppress(ValueError):
        assert parse(text) == parse(f"{text} ")


@QUICK_SETTINGS
@given(st.integers(0, 10**7))
def test_units_agree(milliseconds):
    assert parse_duration(f"{milliseconds} ms") == parse_duration(f"{milliseconds / 1000:.3f}S")


@QUICK_SETTINGS
@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 50))
def test_a_range_is_inclusive(low, width, value):
    bounds = parse_expectation(f"{low}..{low + width}")
    assert all(bound.is_satisfied_by(value) for bound in bounds) == (low <= value <= low + width)
    assert any(bound.is_exceeded_by(value) for bound in bounds) == (value > low + width)


@QUICK_SETTINGS
@given(LINES)
def test_only_a_line_that_names_the_key_answers_it(line):
    assert parse_answer(line, "k-1") is None or line.split()[1] == "k-1"


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("ok k-1", ("ok", None)),
        ("OK  k-1 \r", ("ok", None)),
        ("ok k-1 row 17\r", ("ok", "row 17")),
        ("fail k-1 connection refused", ("fail", None)),
        ("ok k-10", None),
        ("not ok k-1", None),
    ],
)
def test_parse_answer(line, answer):
    assert parse_answer(line, "k-1") == answer


def test_parse_state_line():
    assert [parse_state_line("row 17\tReady"), parse_state_line("? unreadable")] == [
        ("row 17", "ready"),
        None,
    ]
    with pytest.raises(ValueError, match="done"):
        parse_state_line("k-1 done")
