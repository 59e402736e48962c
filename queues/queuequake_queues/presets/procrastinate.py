"""Procrastinate. Every job is a row of `procrastinate_jobs`."""

from collections.abc import Iterator

from queuequake.extend import Entry, Preset

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import payloads, tables

PRESET = Preset(
    library="Procrastinate",
    stores=("postgres",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "Procrastinate leaves a dead worker's job in `doing` until a periodic task of your own passes it "
        "from `job_manager.get_stalled_jobs()` (30 s without a heartbeat, by default) to `retry_job()`."
    ),
    install="pip install procrastinate 'psycopg[binary]'",
    starter=locate_starter("procrastinate"),
)

_UNFINISHED_JOBS = """
SELECT CASE WHEN status::text IN ('failed', 'cancelled', 'aborted') THEN 'dead'
            WHEN status <> 'todo' THEN 'running'
            WHEN scheduled_at > now() THEN 'delayed'
            ELSE 'ready' END,
       args, id, task_name
FROM {table} WHERE status <> 'succeeded'
"""


def list_entries() -> Iterator[Entry]:
    jobs = tables.TableQuery("^procrastinate_jobs$", ("status", "args"), _UNFINISHED_JOBS)
    return (payloads.build_entry(*row) for row in tables.read_rows(jobs))
