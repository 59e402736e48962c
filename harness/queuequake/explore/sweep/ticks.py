"""The steps of a scheduler's tick: the exchanges that lead up to each tick, and the ways to fail at them."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from queuequake.explore.baseline import build_mark_fault
from queuequake.explore.system_under_test import Document
from queuequake.history import events as ev
from queuequake.history.manifest import SweepCell
from queuequake.history.reader import read_history
from queuequake.scenario.model import AFTER_EFFECT
from queuequake.scenario.units import format_duration

_MIN_TICK_COUNT = 3


def list_tick_failures(history_path: Path) -> Iterator[tuple[SweepCell, list[Document]]]:
    """Yield each failure with its faults. The history must have neither jobs nor faults.

    A step is an exchange that occurs once before each tick, from half a period after the one before it.
    The first half holds the previous tick's ack, where any crash makes a queue repeat that tick.
    """
    events, _ = read_history(history_path)
    tick_times = [event.t for event in events if isinstance(event, ev.TickReceived)]
    load_start = next(event.t for event in events if isinstance(event, ev.LoadStarted))
    intervals = list(pairwise(t for t in tick_times if t >= load_start))
    if len(intervals) < _MIN_TICK_COUNT - 1:
        return
    pause = min(later - earlier for earlier, later in intervals) / 2
    exchanges = [each for each in events if isinstance(each, ev.ExchangeCompleted) and each.reply != "empty"]
    counts = [
        Counter((each.actor, each.shape, each.reply) for each in exchanges if start + pause < each.t <= end)
        for start, end in intervals
    ]
    steps = (step for step in counts[0] if all(each[step] == 1 for each in counts))
    marks = [
        build_mark_fault("tick", "sink", at=AFTER_EFFECT, job="any"),
        build_mark_fault("between-ticks", "sink", when="tick.fired", time=format_duration(pause)),
    ]
    for number, (actor, shape, reply) in enumerate(steps, 1):
        wire = {"match": shape, "side": "reply", "reply": reply}
        for failure, do in (("killed before the reply", "kill"), ("reply dropped", "drop-reply")):
            fault = {"do": do, "target": actor, "when": "between-ticks.fired", "wire": wire}
            yield (
                SweepCell(life="tick", step=number, request=shape, phase=actor, failure=failure),
                [*marks, fault],
            )
