-- name: schema_unique_locks
CREATE TABLE unique_locks (value text PRIMARY KEY, key text NOT NULL UNIQUE);

-- name: schema_unlock_function
CREATE FUNCTION unlock_value() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN DELETE FROM unique_locks WHERE key = NEW.key; RETURN NULL; END $$;

-- name: schema_unlock_trigger
-- The lock is released in the transaction that finishes its job, so no crash can leave it behind.
CREATE TRIGGER unlock_value AFTER UPDATE OF state ON jobs
FOR EACH ROW WHEN (NEW.state IN ('done', 'dead')) EXECUTE FUNCTION unlock_value();

-- name: lock_value
INSERT INTO unique_locks (value, key) VALUES (%(value)s, %(key)s) ON CONFLICT DO NOTHING RETURNING key;
