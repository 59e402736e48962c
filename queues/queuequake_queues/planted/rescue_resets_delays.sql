-- name: reset_delays
UPDATE jobs SET run_at = now() WHERE state = 'ready';
