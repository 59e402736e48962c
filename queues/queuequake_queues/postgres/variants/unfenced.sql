-- `fencing: off`: the tutorial's updates, which do not check the fencing token.

-- name: ack
UPDATE jobs SET state = 'done' WHERE id = %(id)s RETURNING id;

-- name: retry
UPDATE jobs
SET state = 'ready', failures = failures + 1, error = %(error)s,
    run_at = clock_timestamp() + make_interval(secs => %(delay)s)
WHERE id = %(id)s;

-- name: bury
UPDATE jobs SET state = 'dead', failures = failures + 1, error = %(error)s WHERE id = %(id)s;
