-- name: schema_effects
-- It has no unique key, so that every duplicate is recorded.
CREATE TABLE effects (key text NOT NULL);

-- name: write_effect
INSERT INTO effects (key) VALUES (%(key)s);

-- name: effects
SELECT key, count(*) FROM effects GROUP BY key;
