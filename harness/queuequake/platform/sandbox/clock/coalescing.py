"""How late an actor's timer may fire while a trial is quiet, so that one stop of the clock serves several."""

from queuequake.platform.sandbox.clock.timeline import MILLISECOND

SHORT_WAIT = 50 * MILLISECOND
_MAX_SLACK = 500 * MILLISECOND
# An event loop may end a long wait with a short one or two, to make up for rounding.
_MIN_TICK_COUNT = 3


def compute_slack(duration: int, short_wait_count: int, silence: int) -> int:
    """Return the slack of a wait of `duration`, in nanoseconds.

    `short_wait_count` is how many of its thread's waits in a row were under SHORT_WAIT, if those are ticks
    that nothing counts, and else 0. `silence` is the time from the last request of any actor to its deadline.
    A heartbeat is such a request, so one behind ticks is late by a third of its period, or by SHORT_WAIT.
    """
    if short_wait_count >= _MIN_TICK_COUNT:
        return min(max(silence // 3, SHORT_WAIT), _MAX_SLACK)
    return min(duration // 10, _MAX_SLACK)
