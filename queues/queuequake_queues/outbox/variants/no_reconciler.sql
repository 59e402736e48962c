-- `reconciler: off`

-- name: mark_published
-- A row is marked done once it is published, so there is nothing to reconcile.
UPDATE outbox SET state = 'done' WHERE id = %(id)s;
