-- name: schema_claim_index
-- Finished rows leave the index, so it stays as small as the backlog.
CREATE INDEX jobs_claimable ON jobs (run_at, id) WHERE state = 'ready';

-- name: schema_sweep_index
CREATE INDEX jobs_leased ON jobs (lease_until) WHERE state = 'running';

-- name: claim
-- ARRAY makes the subquery run once. Joined instead, it may run again and claim more than a batch.
UPDATE jobs
SET state = 'running', token = gen_random_uuid(), lease_until = now() + make_interval(secs => %(lease)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM jobs
    WHERE state = 'ready' AND run_at <= now()
    ORDER BY run_at, id
    LIMIT %(batch)s
    FOR UPDATE SKIP LOCKED
))
RETURNING key, id, failures, token;

-- name: heartbeat
UPDATE jobs SET lease_until = now() + make_interval(secs => %(lease)s)
WHERE id = %(id)s AND token = %(token)s;

-- name: sweep
-- The lock rechecks each row, so a job that has just been finished or renewed is skipped.
UPDATE jobs
SET state = CASE WHEN rescues < %(limit)s THEN 'ready' ELSE 'dead' END,
    token = NULL, rescues = rescues + 1, error = 'lease expired'
WHERE id = ANY (ARRAY(
    SELECT id FROM jobs WHERE state = 'running' AND lease_until < now() FOR UPDATE SKIP LOCKED
))
RETURNING id;
