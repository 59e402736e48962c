"""The interface of a checker: a pure function from one complete trial to counts, metrics and reasons."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct

lazy from queuequake.check.trial_facts import TrialFacts

# What a count above 0 means. A violation breaks the guarantee, and a suspect count makes it unknown.
# Both fail the case, unless an expectation names the count.
type CountKind = Literal["violation", "suspect", "neutral"]


class Findings(Struct, kw_only=True):
    counts: Mapping[str, int] = {}
    metrics: Mapping[str, float | None] = {}  # None: there was nothing to measure
    inconclusive_reasons: list[str] = []
    # Added to `counts` where expectations are compared, for jobs that are counted under a worse outcome.
    hidden_counts: Mapping[str, int] = {}


class Checker(Struct, frozen=True, kw_only=True):
    check: Callable[[TrialFacts], Findings]
    count_kinds: Mapping[str, CountKind] = {}
    metric_units: Mapping[str, str] = {}  # "s", "/s", or "" for a count or a ratio
    order: int = 100  # of its counts and reasons among those of other checkers, lowest first
