-- `unlogged: on`

-- name: schema_unlogged
-- It writes no WAL, and crash recovery empties it.
ALTER TABLE jobs SET UNLOGGED;
