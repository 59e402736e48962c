"""pg-boss 10 and later. Every job is a row of `job`, which is partitioned by queue."""

from collections.abc import Iterator

from queuequake.extend import Entry, Preset

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import fan_in, payloads, tables

PRESET = Preset(
    library="pg-boss",
    stores=("postgres",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    recovery=(
        "pg-boss retries a dead worker's job after its `expireInSeconds` (15 minutes by default) or "
        "`heartbeatSeconds`, and looks for one every `superviseIntervalSeconds` and "
        "`monitorIntervalSeconds` (60)."
    ),
    install="npm install pg-boss",
    starter=locate_starter("pg_boss"),
)

# A dead letter is a new job in a queue that another queue, or the failed job itself, names in `dead_letter`.
# Versions without flows lack the column `blocked`, which then resolves to the one in `defaults`.
_UNFINISHED_JOBS = """
SELECT job.* FROM (SELECT false AS blocked) AS defaults, LATERAL (
    SELECT CASE WHEN state IN ('failed', 'cancelled') THEN 'dead'
                WHEN state = 'active' THEN 'running'
                WHEN name IN (SELECT dead_letter FROM {schema}.queue
                              UNION SELECT dead_letter FROM {table} WHERE state = 'failed') THEN 'dead'
                WHEN blocked OR start_after > now() THEN 'delayed'
                ELSE 'ready' END,
           data, id, name
    FROM {table} WHERE state <> 'completed'
) AS job
"""
_SCHEDULES = "SELECT 'delayed', data, NULL, name FROM {table}"
# In a flow, a child depends on its parents, and can read their output.
_DEPENDENCY_OUTPUTS = """
SELECT CASE WHEN child.state IN ('failed', 'cancelled') THEN 'dead'
            WHEN child.state = 'active' THEN 'running'
            ELSE 'delayed' END,
       parent.output, child.name
FROM {table} AS dependency
JOIN {schema}.job AS child ON (child.name, child.id) = (dependency.child_name, dependency.child_id)
JOIN {schema}.job AS parent ON (parent.name, parent.id) = (dependency.parent_name, dependency.parent_id)
WHERE child.state <> 'completed' AND parent.state = 'completed'
"""


def list_entries() -> Iterator[Entry]:
    for row in tables.read_rows(
        tables.TableQuery(
            "^job$", ("state", "data", "start_after", "keep_until", "dead_letter"), _UNFINISHED_JOBS
        ),
        tables.TableQuery("^schedule$", ("name", "cron", "timezone", "data", "options"), _SCHEDULES),
        tables.TableQuery("^job_dependency$", ("child_name", "parent_name"), _DEPENDENCY_OUTPUTS),
    ):
        match row:
            case state, output, queue:
                yield fan_in.build_result_entry(fan_in.Consumer(state, queue), output)
            case _:
                yield payloads.build_entry(*row)
