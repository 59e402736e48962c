-- name: add_history
INSERT INTO jobs (key, state, run_at)
SELECT '', 'done', now() - interval '1 day' FROM generate_series(1, %(rows)s::integer);

-- name: analyze
ANALYZE jobs;
