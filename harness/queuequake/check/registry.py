"""The list of checkers, and the counts and metrics that they declare."""

import importlib
import pkgutil
from operator import attrgetter

from queuequake.check import checkers
from queuequake.check.checker import Checker
from queuequake.check.outcomes import OUTCOMES
from queuequake.scenario.units import format_long_duration

_MODULES = pkgutil.iter_modules(checkers.__path__, f"{checkers.__name__}.")
CHECKERS: list[Checker] = sorted(
    (importlib.import_module(module.name).CHECKER for module in _MODULES), key=attrgetter("order")
)
_COUNT_KINDS = {name: kind for checker in CHECKERS for name, kind in checker.count_kinds.items()}

COUNT_NAMES = tuple(dict.fromkeys([*OUTCOMES, *_COUNT_KINDS]))
VIOLATION_COUNTS = tuple(name for name, kind in _COUNT_KINDS.items() if kind == "violation")  # worst first
SUSPECT_COUNTS = tuple(name for name, kind in _COUNT_KINDS.items() if kind == "suspect")
EXPECTED_ZERO_COUNTS = (*VIOLATION_COUNTS, *SUSPECT_COUNTS)
METRIC_UNITS = {name: unit for checker in CHECKERS for name, unit in checker.metric_units.items()}


def format_measurement(name: str, value: float) -> str:
    """Format a count or a metric with its unit. A store's metric named `*_time` is in seconds."""
    unit = METRIC_UNITS.get(name, "s" if name.endswith("_time") else "")
    if unit == "s":
        return format_long_duration(value)
    return f"{value:,.0f}{unit}" if value >= 100 or value == int(value) else f"{value:.3g}{unit}"
