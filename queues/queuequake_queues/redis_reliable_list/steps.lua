-- Each worker's name, scored by the end of its lease. A name is never removed: a BLMOVE that was delayed
-- in the network can fill a worker's list long after the worker has died.
local WORKERS = READY .. ':workers'

local function get_processing_key(worker) return READY .. ':working:' .. worker end
local function renew_lease() redis.call('ZADD', WORKERS, now() + args.lease, args.me) end

function release_job() return redis.call('LREM', get_processing_key(args.me), 1, args.payload) == 1 end

-- name: heartbeat
renew_lease()
return redis.status_reply('OK')

-- name: sweep
-- The caller has no claimed job, so anything in its own list was left by a crash or a lost reply.
local expired_workers = redis.call('ZRANGEBYSCORE', WORKERS, '-inf', now())
table.insert(expired_workers, args.me)
local moved = release_due()
for _, worker in ipairs(expired_workers) do
  for _ = 1, redis.call('LLEN', get_processing_key(worker)) do
    local payload = record_failure(redis.call('LPOP', get_processing_key(worker)), 'rescues', 'lease expired')
    if cjson.decode(payload).rescues > args.limit then
      push_dead(payload)
    else
      -- Push to the consuming end, since the job has already waited in the queue.
      redis.call('RPUSH', READY, payload)
    end
    moved = moved + 1
  end
end
renew_lease()
return moved > 0

-- name: unfinished
-- Match by pattern, to include lists of workers that are not in WORKERS.
append_unclaimed()
for _, key in ipairs(redis.call('KEYS', get_processing_key('*'))) do
  append_entries(redis.call('LRANGE', key, 0, -1), 'running')
end
return listing
