-- `relay: transaction-cursor`: the cursor follows transactions, and stops at the oldest one still open.

-- name: schema_cursor
ALTER TABLE outbox ADD COLUMN written_by xid8 NOT NULL DEFAULT pg_current_xact_id();
CREATE INDEX outbox_by_transaction ON outbox (written_by, id);
CREATE TABLE relay_cursor AS SELECT '0'::xid8 AS last_writer, 0::bigint AS last_id;

-- name: unpublished
SELECT id, key, seconds_until(run_at)
FROM outbox, relay_cursor
WHERE (written_by, id) > (last_writer, last_id) AND written_by < pg_snapshot_xmin(pg_current_snapshot())
ORDER BY written_by, id
LIMIT 100;

-- name: advance
UPDATE relay_cursor SET last_writer = written_by, last_id = id FROM outbox WHERE id = %(id)s;
