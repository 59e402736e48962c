-- `skip_locked: off`

-- name: claim
-- Every worker blocks on the lock on the first row.
UPDATE jobs
SET state = 'running', token = gen_random_uuid(), lease_until = now() + make_interval(secs => %(lease)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM jobs WHERE state = 'ready' AND run_at <= now() ORDER BY run_at, id LIMIT %(batch)s FOR UPDATE
))
RETURNING key, id, failures, token;
