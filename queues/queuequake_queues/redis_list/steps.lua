function push(payload) redis.call('LPUSH', READY, payload) end
function push_dead(payload) redis.call('LPUSH', DEAD, payload) end
function release_job() return true end

local function append_unclaimed()
  append_entries(redis.call('LRANGE', DEAD, 0, -1), 'dead')
  append_entries(redis.call('LRANGE', READY, 0, -1), 'ready')
  append_entries(redis.call('ZRANGE', DELAYED, 0, -1), 'delayed')
end

-- name: unfinished
append_unclaimed()
return listing

-- name: replay_dead
for _ = 1, redis.call('LLEN', DEAD) do
  push(reset_counters(redis.call('RPOP', DEAD)))
end
