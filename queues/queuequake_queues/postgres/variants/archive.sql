-- name: schema_archive
CREATE TABLE archive (id bigint NOT NULL, key text NOT NULL);

-- name: take_finished
DELETE FROM jobs
WHERE id = ANY (ARRAY(SELECT id FROM jobs WHERE state = 'done' LIMIT %(batch)s FOR UPDATE SKIP LOCKED))
RETURNING id, key;

-- name: archive
INSERT INTO archive (id, key) SELECT * FROM unnest(%(ids)s::bigint[], %(keys)s::text[]);

-- name: finished
-- The rows of `history` have no key.
SELECT key, count(*)
FROM (SELECT key FROM jobs WHERE state = 'done' UNION ALL SELECT key FROM archive) AS records
WHERE key <> ''
GROUP BY key;
