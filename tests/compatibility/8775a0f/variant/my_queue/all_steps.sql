-- name: select_argument
SELECT %(value)s::int;
