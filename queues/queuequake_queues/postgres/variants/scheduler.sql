-- name: schema_schedule
CREATE TABLE schedule AS SELECT now() AS due_at;

-- name: schema_tick_key
CREATE FUNCTION tick_key(due_at timestamptz) RETURNS text
RETURN 'tick-' || floor(extract(epoch FROM due_at) * 1000);

-- name: enqueue_tick
-- One statement advances the schedule and inserts the job, so that each due time gets exactly one.
WITH due AS (
    UPDATE schedule SET due_at = due_at + make_interval(secs => %(every)s)
    WHERE due_at + make_interval(secs => %(every)s) <= now()
    RETURNING due_at
)
INSERT INTO jobs (key) SELECT tick_key(due_at) FROM due
RETURNING pg_notify('jobs', '');
