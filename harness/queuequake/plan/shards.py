"""Splitting a run over machines."""

import re
from collections.abc import Sequence

from queuequake.errors import BadInput
from queuequake.plan.cases import CasePlan, group_dependent_cases

_MAX_SHARDS = 1000


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MAX_SHARDS:
        raise BadInput(f"--shard takes I/N, with I from 1 to N and N up to {_MAX_SHARDS}, not {text!r}")
    return int(match[1]), int(match[2])


def select_shard(cases: Sequence[CasePlan], index: int, count: int) -> list[CasePlan]:
    """Return shard `index` of `count`. Deterministic: heaviest group first, each to the lightest shard."""
    loads = [0] * count
    selected_ids: set[int] = set()
    for group in sorted(
        group_dependent_cases(cases),
        key=lambda group: (-_compute_weight(group), group[0].scenario.name, group[0].name),
    ):
        lightest = loads.index(min(loads))
        loads[lightest] += _compute_weight(group)
        if lightest == index - 1:
            selected_ids.update(map(id, group))
    return [case for case in cases if id(case) in selected_ids]


def _compute_weight(group: Sequence[CasePlan]) -> int:
    return sum(case.setup.case.trials * (3 if case.is_exclusive else 1) for case in group)
