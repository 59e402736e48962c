-- name: ack
DELETE FROM jobs WHERE id = %(id)s AND token = %(token)s;
