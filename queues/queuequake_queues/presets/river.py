"""River on PostgreSQL. Every job is a row of `river_job`."""

from collections.abc import Iterator

from queuequake.extend import Entry, Preset

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import payloads, tables

PRESET = Preset(
    library="River",
    stores=("postgres",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "River retries a dead worker's job after `RescueStuckJobsAfter` (an hour by default, and never less "
        "than `JobTimeout`); its leader looks for one every 30 s."
    ),
    install="go get github.com/riverqueue/river github.com/riverqueue/river/riverdriver/riverpgxv5",
    starter=locate_starter("river"),
)

_UNFINISHED_JOBS = """
SELECT CASE WHEN state IN ('discarded', 'cancelled') THEN 'dead'
            WHEN state = 'running' THEN 'running'
            WHEN state = 'available' AND scheduled_at <= now() THEN 'ready'
            ELSE 'delayed' END,
       args, id, kind
FROM {table} WHERE state <> 'completed'
"""


def list_entries() -> Iterator[Entry]:
    jobs = tables.TableQuery("^river_job$", ("state", "args"), _UNFINISHED_JOBS)
    return (payloads.build_entry(*row) for row in tables.read_rows(jobs))
