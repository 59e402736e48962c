-- The sweep leaves the schedule to `take_due`.
function release_due() return 0 end

-- name: take_due
local cutoff = now()
local due = redis.call('ZRANGEBYSCORE', DELAYED, '-inf', cutoff)
redis.call('ZREMRANGEBYSCORE', DELAYED, '-inf', cutoff)
return due
