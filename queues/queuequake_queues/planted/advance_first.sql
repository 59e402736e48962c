-- name: advance_schedule
UPDATE schedule SET due_at = due_at + make_interval(secs => %(every)s)
WHERE due_at + make_interval(secs => %(every)s) <= now()
RETURNING tick_key(due_at);
