-- name: expired
SELECT key, id FROM jobs WHERE state = 'running' AND lease_until < now();

-- name: rescue
UPDATE jobs
SET state = CASE WHEN rescues < %(limit)s THEN 'ready' ELSE 'dead' END, token = NULL, rescues = rescues + 1
WHERE id = %(id)s;

-- name: rescue_if_expired
UPDATE jobs
SET state = CASE WHEN rescues < %(limit)s THEN 'ready' ELSE 'dead' END, token = NULL, rescues = rescues + 1
WHERE id = %(id)s AND state = 'running' AND lease_until < now();
