-- name: schema_jobs
CREATE TABLE jobs (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key         text NOT NULL,
    state       text NOT NULL DEFAULT 'ready' CHECK (state IN ('ready', 'running', 'done', 'dead')),
    created_at  timestamptz NOT NULL DEFAULT now(),
    run_at      timestamptz NOT NULL DEFAULT now(),
    -- Drawn afresh by each claim, and cleared when the claim ends.
    token       text,
    lease_until timestamptz,
    failures    integer NOT NULL DEFAULT 0,
    rescues     integer NOT NULL DEFAULT 0,
    error       text
);

-- name: enqueue
-- The notification is sent when the transaction commits, and not if it rolls back.
INSERT INTO jobs (key, run_at)
VALUES (%(key)s, now() + make_interval(secs => %(delay)s))
RETURNING pg_notify('jobs', '');

-- name: listen
LISTEN jobs;

-- name: ack
-- The token is the fence: a worker that has lost its claim changes nothing.
UPDATE jobs SET state = 'done', token = NULL
WHERE id = %(id)s AND token = %(token)s
RETURNING id;

-- name: retry
UPDATE jobs
SET state = 'ready', token = NULL, failures = failures + 1, error = %(error)s,
    run_at = clock_timestamp() + make_interval(secs => %(delay)s)
WHERE id = %(id)s AND token = %(token)s;

-- name: bury
UPDATE jobs SET state = 'dead', token = NULL, failures = failures + 1, error = %(error)s
WHERE id = %(id)s AND token = %(token)s;

-- name: replay_dead
UPDATE jobs SET state = 'ready', failures = 0, rescues = 0, run_at = now()
WHERE state = 'dead'
RETURNING pg_notify('jobs', '');

-- name: unfinished
-- A job that was put off counts as delayed until it is claimed: polls before it fell due prove nothing.
SELECT key, CASE WHEN state = 'ready' AND run_at > created_at THEN 'delayed' ELSE state END
FROM jobs
WHERE state <> 'done';
