"""The cases of a comparison. Each row has one that measures loss, and one that measures cost."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from msgspec import structs

from queuequake import limits
from queuequake.errors import BadInput, unknown
from queuequake.execute.run import RunOptions
from queuequake.history.manifest import ComparisonCell
from queuequake.plan.cases import CasePlan, plan_scenario
from queuequake.scenario.load import Overrides, Scenario, parse_cases, parse_override
from queuequake.scenario.model import Case
from queuequake.scenario.tree import from_python
from queuequake.stores import STORES

LOSS_TRIALS = 5  # unless the scenario or --trials says otherwise
COST_TRIALS = 3
COST_JOBS = 200  # at least, so that the 99th percentile is not simply the slowest
COST_NOTE = (
    f"Cost trials enqueue at least {COST_JOBS} plain jobs, and run one at a time. "
    "They ignore the scenario's `rate` and `work`, unless those are varied."
)
_EXPECTATION_KEYS = ("expect", "expect_some", "remedies")
_NON_SETTING_KEYS = (*_EXPECTATION_KEYS, "about", "claims", "trials")


@dataclass(frozen=True)
class Axis:
    """One `--vary`."""

    key: str
    values: list[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        key, equals, values_text = text.partition("=")
        axis = cls(key.strip(), [value.strip() for value in _split_values(values_text)])
        if not (axis.key and equals and all(axis.values)):
            raise BadInput(
                f"--vary takes KEY=A,B,C, as in redis.appendfsync=always,everysec,no; {text!r} is not that. "
                'Write an empty value as ""'
            )
        if len(set(axis.values)) < len(axis.values):
            raise BadInput(f"--vary {axis.key}: a value is given twice; use --trials for more trials")
        if axis.top_level_key in _NON_SETTING_KEYS:
            raise BadInput(f"--vary {axis.key}: that key changes nothing in a trial; vary a setting")
        return axis

    @property
    def top_level_key(self) -> str:
        return self.key.partition(".")[0].lower()


def _split_values(text: str) -> Iterator[str]:
    """Split at each comma that is outside brackets, and outside a quoted value."""
    start, depth, quote = 0, 0, ""
    for index, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'" and (depth or not text[start:index].strip()):
            quote = character
        elif character in "[]{}":
            depth = max(0, depth + (1 if character in "[{" else -1))
        elif character == "," and not depth:
            yield text[start:index]
            start = index + 1
    yield text[start:]


def plan_comparison(
    scenario: Scenario, axes: Sequence[Axis], options: RunOptions, names: Collection[str] = ()
) -> list[CasePlan]:
    """`names` are the cases to compare; without any, all that still differ once the axes are set."""
    return _Comparison(scenario, axes, options).plan(names)


class _Comparison:
    def __init__(self, scenario: Scenario, axes: Sequence[Axis], options: RunOptions) -> None:
        self._scenario = scenario
        self._axes = axes
        self._options = options
        self._parsed_cases = {
            parsed_case.name: parsed_case for parsed_case in parse_cases(scenario, options.overrides)
        }
        self._check_axes()
        keys = [axis.key for axis in axes]
        products = itertools.product(*(axis.values for axis in axes))
        self._rows = [dict(zip(keys, values, strict=True)) for values in products]

    def plan(self, names: Collection[str]) -> list[CasePlan]:
        for name in names:
            if name not in self._parsed_cases:
                raise BadInput(unknown("case", name, self._parsed_cases))
        groups = self._group_equivalent_cases(
            [name for name in self._parsed_cases if name in names or not names]
        )
        cases = []
        for group in groups:
            name = group[0]
            trials = max(map(self._get_trial_count, group))
            label = {"case": name} if names or len(groups) > 1 else {}
            for row in self._rows:
                loss = self._plan_case(name, row, trials=trials)
                cost = self._plan_case(
                    name, row, trials=COST_TRIALS, **self._build_cost_workload(loss.setup.case)
                )
                cases += [
                    self._assign_cell(loss, label, row, "loss"),
                    self._assign_cell(cost, label, row, "cost"),
                ]
        self._check_stores(cases)
        return cases

    def _check_axes(self) -> None:
        keys = [axis.key.lower() for axis in self._axes]
        fixed = [key.lower() for key, _ in self._options.overrides]
        for key in keys:
            if keys.count(key) > 1 or key in fixed:
                raise BadInput(f"--vary {key}: the key is given twice; list all its values in one --vary")
        rows = math.prod(len(axis.values) for axis in self._axes) * len(self._parsed_cases)
        if 2 * rows > limits.CASES:
            raise BadInput(f"--vary: {rows:,} rows are over the limit of {limits.CASES // 2:,}")

    def _check_stores(self, cases: Sequence[CasePlan]) -> None:
        """A setting starts its server, which would be unused and give identical rows."""
        used = {store for case in cases for store in case.setup.program.stores}
        used |= {store for parsed_case in self._parsed_cases.values() for store in parsed_case.case.settings}
        for axis in self._axes:
            for store in STORES.keys() - used:
                if store in axis.key.lower().split(".")[:2]:
                    raise BadInput(
                        f"--vary {axis.key}: {self._scenario.name} does not use {store}, "
                        f"only {' and '.join(sorted(used))}"
                    )

    def _group_equivalent_cases(self, names: Sequence[str]) -> list[list[str]]:
        """The cases, grouped where they differ only in what is varied or in what they expect."""
        cases_by_name = {
            parsed_case.name: parsed_case.case
            for parsed_case in parse_cases(self._scenario, self._build_overrides(self._rows[0]))
        }
        groups: list[tuple[Case, list[str]]] = []
        for name in names:
            normalized = structs.replace(cases_by_name[name], about="", claims=[], trials=1)
            if (group := next((group for case, group in groups if case == normalized), None)) is None:
                groups.append((normalized, group := []))
            group.append(name)
        return [group for _, group in groups]

    def _get_trial_count(self, name: str) -> int:
        parsed_case = self._parsed_cases[name]
        return parsed_case.case.trials if parsed_case.tree.find_key("trials") else LOSS_TRIALS

    def _build_cost_workload(self, case: Case) -> dict[str, object]:
        """Without faults there is no power-loss instrument. A fixed rate would hide the setting's cost."""
        varied = {axis.top_level_key for axis in self._axes}
        jobs = sum(batch.count for batch in case.jobs)
        unpaced = {key: value for key, value in (("rate", None), ("work", 0)) if key not in varied}
        real_clock = {"clock": {"mode": "real", "start": None}} if case.app or case.clock else {}
        return {
            **real_clock,
            "faults": [],
            "jobs": jobs if "jobs" in varied else max(jobs, COST_JOBS),
            **unpaced,
        }

    def _build_overrides(self, row: dict[str, str], **keys: object) -> Overrides:
        varied = [parse_override(f"{key}={value}", "--vary") for key, value in row.items()]
        fixed_keys = dict.fromkeys(_EXPECTATION_KEYS) | keys
        return [
            *self._options.overrides,
            *varied,
            *((key, from_python(fixed_keys[key], "compare")) for key in fixed_keys),
        ]

    def _plan_case(self, name: str, row: dict[str, str], **keys: object) -> CasePlan:
        # Alone, since a varied key may make no sense in the scenario's other cases.
        parsed_case = self._parsed_cases[name]
        single_case_scenario = replace(self._scenario, tree=parsed_case.tree)
        [case] = plan_scenario(
            single_case_scenario, self._build_overrides(row, **keys), runtime=self._options.runtime
        )
        return replace(case, scenario=self._scenario)

    def _assign_cell(
        self, case: CasePlan, label: dict[str, str], row: dict[str, str], measures: Literal["loss", "cost"]
    ) -> CasePlan:
        parts = [*label.values(), *(f"{key}={value}" for key, value in row.items())]
        name = " ".join(parts) + (" (cost)" if measures == "cost" else "")
        return replace(
            case,
            setup=replace(case.setup, name=name),
            is_exclusive=measures == "cost",
            comparison_cell=ComparisonCell(settings=label | row, measures=measures),
            repeat_command=self._format_repeat_command(label, row),
        )

    def _format_repeat_command(self, label: dict[str, str], row: dict[str, str]) -> str:
        parts = [argument for name in label.values() for argument in ("--case", name)]
        parts += [argument for key, value in row.items() for argument in ("--vary", f"{key}={value}")]
        return self._options.format_command_line(
            "compare", self._scenario.source or self._scenario.name, *parts
        )
