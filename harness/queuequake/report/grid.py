"""Queues against faults: where each case of a run falls."""

from collections.abc import Sequence

from msgspec import Struct

from queuequake.check.result import CaseResult
from queuequake.report import messages


class Grid(Struct):
    group: str
    queues: list[str]
    rows: dict[str, dict[str, list[CaseResult]]]  # by faults, then by queue


def build_grids(cases: Sequence[CaseResult]) -> list[Grid]:
    """One for each group of the catalog, since a single one would be mostly empty."""
    grids: dict[str, Grid] = {}
    for case in cases:
        if case.varied or case.swept:
            continue
        grid = grids.setdefault(case.group, Grid(case.group, [], {}))
        if case.queue not in grid.queues:
            grid.queues.append(case.queue)
        grid.rows.setdefault(messages.format_faults(case), {}).setdefault(case.queue, []).append(case)
    return list(grids.values())
