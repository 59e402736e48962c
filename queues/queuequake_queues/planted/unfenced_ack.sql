-- name: ack
UPDATE jobs SET state = 'done', token = NULL WHERE id = %(id)s RETURNING id;
