"""What to change: the settings of a sibling case in which the guarantee held."""

from collections.abc import Iterator, Mapping
from typing import Any

from queuequake.check.result import CaseResult, Result
from queuequake.report import messages

# Keys of a scenario that describe a case or its expectations, and do not change what it runs.
_NON_SETTING_KEYS = {
    "name",
    "about",
    "claims",
    "expect",
    "expect_some",
    "remedies",
    "trials",
    "recover_within",
    "observe",
}
# A case that differs in these ran another workload, so it is a remedy only if it declares `remedies`.
_WORKLOAD_KEYS = ("faults", "jobs", "rate", "work", "app.inspect", "app.committed", "app.effects")
_MAX_VALUE_LENGTH = 80


class _Profile:
    def __init__(self, case: CaseResult) -> None:
        self.name = case.case
        self.settings = dict(_flatten_settings(case.document))
        self.pairs = frozenset(self.settings.items())
        self.workload = (case.scenario, messages.format_faults(case), *map(self.settings.get, _WORKLOAD_KEYS))

    def count_differences(self, other: _Profile) -> int:
        return len({key for key, _ in self.pairs ^ other.pairs})


class RemedyFinder:
    """Made once for a result, so that a case is compared only with those that could be its remedy."""

    def __init__(self, result: Result) -> None:
        self._broken = [case for case in result.cases if case.guarantee == "broken"]
        self._remedies: dict[tuple[str, str | None], list[_Profile]] = {}
        self._by_workload: dict[tuple[str | None, ...], list[_Profile]] = {}
        for case in result.cases:
            if case.guarantee == "held" and case.status == "pass":
                profile = _Profile(case)
                self._remedies.setdefault((case.scenario, case.remedies), []).append(profile)
                self._by_workload.setdefault(profile.workload, []).append(profile)

    def get_advice(self, case: CaseResult) -> str | None:
        if case.guarantee != "broken" or case.swept:
            return None
        profile = _Profile(case)
        for others in (
            self._remedies.get((case.scenario, case.case), []),
            self._by_workload.get(profile.workload, []),
        ):
            if remedies := [other for other in others if other.pairs != profile.pairs]:
                remedy = min(remedies, key=lambda other: (profile.count_differences(other), other.name))
                changes = _format_changes(profile.settings, remedy.settings)
                return f"What helped: {changes} (the guarantee held in the case {remedy.name})."
        return None

    def get_headline_advice(self) -> str | None:
        """The advice for the case that the headline names."""
        return self.get_advice(min(self._broken, key=messages.get_severity_key)) if self._broken else None


def _format_changes(before: dict[str, str], after: dict[str, str]) -> str:
    changed = (key for key in after | before if after.get(key) != before.get(key))
    return ", ".join(_format_change(key, before.get(key), after.get(key)) for key in changed)


def _format_change(key: str, before: str | None, after: str | None) -> str:
    if key in ("faults", "jobs") or max(len(before or ""), len(after or "")) > _MAX_VALUE_LENGTH:
        return f"a change to {key}"
    if after is None:
        return f"leaving out {key}={before}"
    return f"{key}={after}" + (f" instead of {before}" if before else "")


def _flatten_settings(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        path = f"{prefix}{key}"
        if isinstance(value, Mapping) and value and path not in _NON_SETTING_KEYS:
            yield from _flatten_settings(value, f"{path}.")
        elif value is not None and path not in _NON_SETTING_KEYS:
            yield "queue" if path == "queue.name" else path, str(value)
