"""RQ. A job is a hash, and can run only while a queue or a registry lists its id."""

import re
import time
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any
lazy import base64

from queuequake.extend import Entry, Preset, State

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import fan_in, keyspace, payloads

PRESET = Preset(
    library="RQ",
    stores=("redis",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "RQ gives up a dead worker's job 60 s after `job_monitoring_interval` (30 s by default), looks for "
        "one every `maintenance_interval` (10 minutes, or 13.5 for an idle worker), and runs it again only "
        "if it has a `Retry`. A job that was fetched and never started waits for two such checks."
    ),
    install="pip install rq",
    starter=locate_starter("rq"),
)

# By the segment that follows the key prefix. `rl` is a rate limit, and `scheduler` is rq-scheduler.
_STATES_BY_REGISTRY: dict[str, State] = {
    "queue": "ready",
    "wip": "running",
    "scheduled": "delayed",
    "deferred": "delayed",
    "ready": "delayed",
    "rl": "delayed",
    "scheduler": "delayed",
    "failed": "dead",
    "canceled": "dead",
}
_REGISTRY = re.compile(f":({'|'.join(_STATES_BY_REGISTRY)})(?=:)")
# These registries discard a job that has any other status. The others ignore the status, even `finished`.
_REQUIRED_STATUSES = {"wip": b"started", "ready": b"ready_to_enqueue", "rl": b"rate_limited"}

type _Listing = tuple[str, keyspace.Item]  # the kind of registry, and the element that holds a job's id


def list_entries() -> Iterator[Entry]:
    selectors = [keyspace.Selector("list", ":queue:", from_tail=True)]
    selectors += (keyspace.Selector("zset", f":{name}:") for name in _STATES_BY_REGISTRY if name != "queue")
    for database in keyspace.open_databases():
        for page in database.scan_pages(*selectors):
            listings = _group_by_job_key(page)
            items = database.read_items(listings, keyspace.Selector("hash"))
            for job_key, fields in groupby(items, attrgetter("key")):
                job = {field.label: field.value for field in fields}
                states = {_get_state(listing, job.get("status")) for listing in listings[job_key]}
                if "data" in job:  # RQ treats a hash without it as a missing job
                    for state in sorted(state for state in states if state):
                        yield from _parse_job(database, state, job_key, job)


def _group_by_job_key(page: list[keyspace.Item]) -> dict[str, list[_Listing]]:
    listings: dict[str, list[_Listing]] = {}
    for item in page:
        job_id = keyspace.decode_name(item.value).partition(":")[0]  # a started job is `JOB:EXECUTION`
        # The key prefix and the queue name can both contain colons, so each possible prefix is tried.
        for match in _REGISTRY.finditer(item.key):
            listings.setdefault(f"{item.key[: match.start()]}:job:{job_id}", []).append((match[1], item))
    return listings


def _get_state(listing: _Listing, status: bytes | None) -> State | None:
    """Return the state of a listed job, or None if RQ would not run it from this registry."""
    registry, item = listing
    if registry == "queue" and item.key.endswith(":intermediate"):
        return "running"
    if registry == "wip" and float(item.label or 0) > time.time():
        return "running"  # its heartbeat has not expired, and another execution may have set the status
    if registry == "rl" and not item.key.endswith(":rate_limited"):
        return None
    return _STATES_BY_REGISTRY[registry] if _REQUIRED_STATUSES.get(registry, status) == status else None


def _parse_job(
    database: keyspace.RedisDatabaseReader, state: State, job_key: str, job: dict[str, bytes]
) -> Iterator[Entry]:
    prefix, _, job_id = job_key.rpartition(":job:")
    match payloads.decode_container(job["data"]):
        case [str(function), instance, args, kwargs]:
            yield payloads.build_entry(state, [args, kwargs, instance], job_id, function)
        case _:
            yield Entry(state, None)
            return
    for dependency_id in payloads.decode_container(job.get("dependency_ids", b"[]")) or ():
        results_key = keyspace.encode_name(f"{prefix}:results:{dependency_id}")
        latest: Any = database.client.xrevrange(results_key, count=1)
        for _, result in latest:
            if encoded := result.get(b"return_value"):
                value = payloads.decode_value(base64.b64decode(encoded))
                yield fan_in.build_result_entry(fan_in.Consumer(state, function), value)
