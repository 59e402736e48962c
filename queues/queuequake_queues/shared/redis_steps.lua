-- The text before a file's first `-- name:` is prepended to every script.
local READY, DELAYED, DEAD = unpack(KEYS)
local args = cjson.decode(ARGV[2])

-- Each queue defines these three. `release_job` ends a claim, and returns whether the caller still owned it.
local push, push_dead, release_job

local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end

local function schedule(payload, delay)
  redis.call('ZADD', DELAYED, now() + delay, payload)
end

local function record_failure(payload, counter, error)
  local job = cjson.decode(payload)
  job[counter], job.error = job[counter] + 1, error
  return cjson.encode(job)
end

local function reset_counters(payload)
  return cjson.encode({key = cjson.decode(payload).key, failures = 0, rescues = 0})
end

-- ZREM comes first: at maxmemory, Redis allows further writes once a script has written.
local function release_due()
  local due = redis.call('ZRANGEBYSCORE', DELAYED, '-inf', now(), 'LIMIT', 0, 1000)
  for _, payload in ipairs(due) do
    redis.call('ZREM', DELAYED, payload)
    push(payload)
  end
  return #due
end

local listing = {}
local function append_entries(payloads, state)
  for _, payload in ipairs(payloads) do
    table.insert(listing, {cjson.decode(payload).key, state})
  end
end

-- name: schedule
schedule(args.payload, args.delay)
return redis.status_reply('OK')

-- name: retry
if not release_job() then return 0 end
schedule(record_failure(args.payload, 'failures', args.error), args.delay)
return 1

-- name: bury
if not release_job() then return 0 end
push_dead(record_failure(args.payload, 'failures', args.error))
return 1

-- name: release
return release_due() > 0
