-- name: schema_unlock_trigger
CREATE TRIGGER unlock_value AFTER UPDATE OF state ON jobs
FOR EACH ROW WHEN (NEW.state = 'dead') EXECUTE FUNCTION unlock_value();

-- name: unlock_value
DELETE FROM unique_locks WHERE key = %(key)s;
