-- name: schema_claim_index
CREATE INDEX jobs_claimable ON jobs (run_at, id) WHERE state IN ('ready', 'running');

-- name: lock
-- MATERIALIZED keeps the planner from locking rows that it then discards.
WITH candidates AS MATERIALIZED (
    SELECT id FROM jobs WHERE state IN ('ready', 'running') AND run_at <= now() ORDER BY run_at, id
)
SELECT id FROM candidates WHERE pg_try_advisory_lock(id) LIMIT 1;

-- name: claim
-- The lock was chosen from an older snapshot, so the row is checked again.
-- A row that is still marked as running has lost its worker.
UPDATE jobs
SET state = CASE WHEN state = 'running' AND rescues >= %(limit)s THEN 'dead' ELSE 'running' END,
    error = CASE WHEN state = 'running' THEN 'session ended' ELSE error END,
    rescues = rescues + (state = 'running')::integer,
    token = gen_random_uuid()
WHERE id = %(id)s AND state IN ('ready', 'running') AND run_at <= now()
RETURNING state, key, id, failures, token;

-- name: unlock
SELECT pg_advisory_unlock(%(id)s);
