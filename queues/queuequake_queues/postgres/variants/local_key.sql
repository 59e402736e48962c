-- name: schema_handled
CREATE TABLE handled (key text PRIMARY KEY);

-- name: remember
INSERT INTO handled (key) VALUES (%(key)s) ON CONFLICT DO NOTHING RETURNING key;

-- name: forget
DELETE FROM handled WHERE key = %(key)s;
