"""Sidekiq, with its basic fetch or a reliable one that moves each job to a list of the process."""

import re
from collections.abc import Iterator

from queuequake.extend import Entry, Preset, State

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import keyspace, payloads

PRESET = Preset(
    library="Sidekiq",
    stores=("redis",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "Sidekiq's basic fetch never recovers a job. GitLab's reliable fetch requeues one 60 s after its "
        "process died, and looks for one every `cleanup_interval` (an hour by default) and `lease_interval`."
    ),
    install="apt-get install ruby-sidekiq ruby-gitlab-sidekiq-fetcher",
    starter=locate_starter("sidekiq"),
)

# Each key can have a namespace prefix. The `work` hashes are omitted: only the dashboard reads them.
_SEGMENT_START = "%f[^%z:]"  # a Lua pattern for the start of a key, or the position after a colon
# The lists of one process: those of GitLab's reliable fetch, and of Sidekiq Pro's super_fetch.
_WORKING_LIST = re.compile(r"(?:^|:)(?:working:queue:|queue:sq\|)")
_STATES_BY_SET: dict[str, State] = {
    "schedule": "delayed",
    "retry": "delayed",
    "dead": "dead",
    "interrupted": "dead",
}


def list_entries() -> Iterator[Entry]:
    sorted_sets = [keyspace.Selector("zset", f"{_SEGMENT_START}{name}$") for name in _STATES_BY_SET]
    for database in keyspace.open_databases():
        for item in database.scan_items(keyspace.Selector("list", f"{_SEGMENT_START}queue:"), *sorted_sets):
            if item.type == "zset":
                yield _parse_job(_STATES_BY_SET[item.key.rpartition(":")[2]], item.value)
            else:
                yield _parse_job("running" if _WORKING_LIST.search(item.key) else "ready", item.value)


def _parse_job(state: State, data: bytes) -> Entry:
    match payloads.decode_container(data):
        case {"wrapped": job_class, "args": [{"arguments": arguments} as job]}:  # Active Job
            return payloads.build_entry(state, arguments, job.get("job_id"), job_class)
        case {"args": args} as job:
            return payloads.build_entry(state, args, job.get("jid"), job.get("class"))
    return Entry(state, None)
