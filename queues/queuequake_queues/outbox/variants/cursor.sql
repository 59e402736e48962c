-- name: schema_cursor
CREATE TABLE relay_cursor AS SELECT 0::bigint AS last_id;

-- name: unpublished
SELECT id, key, seconds_until(run_at) FROM outbox, relay_cursor WHERE id > last_id ORDER BY id LIMIT 100;

-- name: advance
UPDATE relay_cursor SET last_id = %(id)s;
