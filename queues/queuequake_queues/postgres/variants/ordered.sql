-- name: schema_group_column
ALTER TABLE jobs ADD group_name text;

-- name: schema_group_index
CREATE INDEX jobs_by_group ON jobs (group_name, id) WHERE state IN ('ready', 'running');

-- name: schema_blocking_jobs
-- A job blocks the later ones of its group until it is done or dead, also while it waits for a retry.
CREATE VIEW blocking_jobs AS SELECT id, group_name FROM jobs WHERE state IN ('ready', 'running');

-- name: lock_group
-- Held until the commit, so that the ids of a group become visible in increasing order.
SELECT pg_advisory_xact_lock(hashtext(%(group)s));

-- name: enqueue_in_group
INSERT INTO jobs (key, run_at, group_name)
VALUES (%(key)s, now() + make_interval(secs => %(delay)s), %(group)s)
RETURNING pg_notify('jobs', '');

-- name: claim
UPDATE jobs
SET state = 'running', token = gen_random_uuid(), lease_until = now() + make_interval(secs => %(lease)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM jobs
    WHERE state = 'ready' AND run_at <= now() AND NOT EXISTS (
        SELECT FROM blocking_jobs earlier WHERE earlier.group_name = jobs.group_name AND earlier.id < jobs.id
    )
    ORDER BY run_at, id
    LIMIT %(batch)s
    FOR UPDATE SKIP LOCKED
))
RETURNING key, id, failures, token;
