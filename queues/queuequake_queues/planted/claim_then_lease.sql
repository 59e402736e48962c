-- name: claim
UPDATE jobs SET state = 'running', token = gen_random_uuid(), lease_until = NULL
WHERE id = (
    SELECT id FROM jobs WHERE state = 'ready' AND run_at <= now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING key, id, failures, token;
