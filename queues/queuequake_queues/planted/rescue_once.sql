-- name: sweep
UPDATE jobs SET state = 'ready', token = NULL, rescues = 1
WHERE state = 'running' AND lease_until < now() AND rescues = 0
RETURNING id;
