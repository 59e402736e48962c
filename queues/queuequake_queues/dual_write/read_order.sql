-- name: find_order
SELECT key FROM orders WHERE key = %(key)s;
