-- name: schema_outbox
CREATE TABLE outbox (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key     text NOT NULL,
    state   text NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'published', 'done', 'dead')),
    run_at  timestamptz NOT NULL,
    -- When the job was last put in Redis, or seen there.
    seen_at timestamptz
);
CREATE INDEX outbox_new ON outbox (id) WHERE state = 'new';
CREATE INDEX outbox_published ON outbox (seen_at) WHERE state = 'published';
CREATE INDEX outbox_unfinished ON outbox (key) WHERE state <> 'done';

CREATE FUNCTION seconds_until(due_at timestamptz) RETURNS float8
RETURN greatest(0, extract(epoch FROM due_at - now()));

-- name: enqueue
INSERT INTO outbox (key, run_at) VALUES (%(key)s, now() + make_interval(secs => %(delay)s));

-- name: unpublished
-- Select by state, so that a row is found however late its transaction ends.
SELECT id, key, seconds_until(run_at) FROM outbox WHERE state = 'new' ORDER BY id LIMIT 100;

-- name: mark_published
-- A worker may have finished the job already.
UPDATE outbox SET state = 'published', seen_at = now() WHERE id = %(id)s AND state = 'new';

-- name: finish
UPDATE outbox SET state = 'done' WHERE key = %(key)s AND state <> 'done';

-- name: any_overdue
SELECT 1 FROM outbox WHERE state = 'published' AND seen_at < now() - make_interval(secs => %(age)s) LIMIT 1;

-- name: reconcile
UPDATE outbox
SET seen_at = now(), state = CASE WHEN key = ANY (%(dead)s) THEN 'dead' ELSE state END
WHERE state = 'published' AND seen_at < now() - make_interval(secs => %(age)s)
RETURNING key, seconds_until(run_at);

-- name: replay_dead
UPDATE outbox SET state = 'published', seen_at = now() WHERE state = 'dead';

-- name: unfinished
SELECT key, CASE state WHEN 'dead' THEN 'dead' ELSE 'ready' END FROM outbox WHERE state <> 'done';
