"""The load and the expectations with which a sweep or a hunt tests a scenario's other properties."""

from typing import Any

from queuequake.plan.properties import OPT_IN_COUNTS
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.model import MARK_FAULT, Case
from queuequake.scenario.units import format_duration

_LAST_FAULT_ID, _RECOVERED_FAULT_ID = "last-fault", "recovered"
# From the last fault until a `unique` value is enqueued again, beside the lease. Its lock must be gone.
_UNIQUE_REUSE_DELAY = 2.0


def add_property_checks(keys: dict[str, Any], source: Case, lease: float | None) -> dict[str, Any]:
    """Return the scenario `keys` of a generated case, extended to test what `source` promises.

    Jobs are only appended, so each keeps its number, and the last fault stays the last.
    """
    faults, jobs = list(keys.get("faults", ())), keys.get("jobs")
    names = [name for name in OPT_IN_COUNTS if _has_bound(source, name)]
    unique = next(filter(None, (batch.unique for batch in source.jobs)), None)
    if not (jobs and (names or unique) and any(fault["do"] != MARK_FAULT for fault in faults)):
        return keys
    batches = [{"count": jobs}] if isinstance(jobs, int) else list(jobs)
    start = {"when": batches[0]["when"]} if "when" in batches[0] else {}
    if "out_of_order" in names:
        batches.append({"count": 1} | start)
        if group := next(filter(None, (batch.group for batch in source.jobs)), None):
            batches = [batch | {"group": group} for batch in batches]
    if "early" in names:
        delay = max(batch.delay or 0 for batch in source.jobs)
        batches.append({"count": 1, "delay": format_duration(delay)} | start)
    if unique:
        first = batches[0]
        remaining = [first | {"count": first["count"] - 1}] * (first["count"] > 1)
        batches[:1] = [first | {"count": 1, "unique": unique}, *remaining]
        batches.append({"count": 1, "unique": unique, "when": f"{_RECOVERED_FAULT_ID}.fired"})
        faults[-1] = {"id": _LAST_FAULT_ID} | faults[-1]
        trigger = {
            "when": f"{faults[-1]['id']}.fired",
            "time": format_duration(_UNIQUE_REUSE_DELAY + (lease or 0)),
        }
        faults.insert(0, {"id": _RECOVERED_FAULT_ID, "do": MARK_FAULT, "target": "sink"} | trigger)
    expectations = dict.fromkeys(names, 0) | keys.get("expect", {})
    return keys | {"jobs": batches, "faults": faults} | ({"expect": expectations} if expectations else {})


def _has_bound(source: Case, name: str) -> bool:
    """Whether `source` bounds the count `name`, as opposed to allowing any value."""
    return bool(parse_expectation(source.expect.get(name) or source.expect_some.get(name) or "any"))
