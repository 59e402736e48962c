-- name: sweep_expired_before
UPDATE jobs
SET state = CASE WHEN rescues < %(limit)s THEN 'ready' ELSE 'dead' END, token = NULL, rescues = rescues + 1
WHERE state = 'running' AND lease_until < to_timestamp(%(cutoff)s);
