"""How late a timer may fire while a trial is quiet."""

from hypothesis import given
from hypothesis import strategies as st
from queuequake.platform.sandbox.clock.coalescing import SHORT_WAIT, compute_slack
from queuequake.platform.sandbox.clock.timeline import MILLISECOND, SECOND


@given(st.integers(SHORT_WAIT, 3600 * SECOND), st.integers(0, 3600 * SECOND))
def test_a_loop_that_counts_its_sleeps_is_at_most_a_tenth_slower(duration, silence):
    assert compute_slack(duration, 0, silence) <= min(duration / 10, SECOND / 2)


@given(st.integers(100 * MILLISECOND, 30 * SECOND), st.integers(MILLISECOND, SHORT_WAIT - 1))
def test_a_heartbeat_behind_a_runtimes_ticks_keeps_a_lease_of_twice_its_period(period, tick):
    now, stop_count = 0, 0
    while now < period:
        deadline = min(now + tick, period)
        now, stop_count = deadline + compute_slack(deadline - now, 100, deadline), stop_count + 1
    assert now <= 1.5 * period
    assert stop_count <= 12 + 2 * period / SECOND
