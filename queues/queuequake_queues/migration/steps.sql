-- name: schema_switch
CREATE TABLE switch (switched_at timestamptz NOT NULL DEFAULT now());

-- name: cut_over
INSERT INTO switch DEFAULT VALUES;

-- name: switched
SELECT 1 FROM switch LIMIT 1;
