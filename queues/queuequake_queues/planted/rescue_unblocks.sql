-- name: schema_blocking_jobs
CREATE VIEW blocking_jobs AS SELECT id, group_name FROM jobs WHERE state IN ('ready', 'running') AND rescues = 0;

-- name: sweep
UPDATE jobs
SET state = CASE WHEN rescues < %(limit)s THEN 'ready' ELSE 'dead' END,
    token = NULL, rescues = rescues + 1, error = 'lease expired', run_at = now()
WHERE id = ANY (ARRAY(
    SELECT id FROM jobs WHERE state = 'running' AND lease_until < now() FOR UPDATE SKIP LOCKED
))
RETURNING id;
