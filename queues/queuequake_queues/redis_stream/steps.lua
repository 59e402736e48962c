local GROUP = 'workers'

function push(payload) redis.call('XADD', READY, '*', 'job', payload) end
function push_dead(payload) redis.call('XADD', DEAD, '*', 'job', payload) end

-- The id, owner, idle time and delivery count of a pending entry.
local function get_pending_entry(id) return redis.call('XPENDING', READY, GROUP, id, id, 1)[1] end
local function is_owned(id) return (get_pending_entry(id) or {})[2] == args.me end

function release_job() return is_owned(args.id) and redis.call('XACK', READY, GROUP, args.id) == 1 end

-- Nil if there is no group, as after Redis has lost its data.
local function get_last_delivered_id()
  if redis.call('EXISTS', READY) == 0 then return nil end
  for _, group in ipairs(redis.call('XINFO', 'GROUPS', READY)) do
    local fields = {}
    for i = 1, #group, 2 do fields[group[i]] = group[i + 1] end
    if fields.name == GROUP then return fields['last-delivered-id'] end
  end
end

local function read_payloads(stream, first, last)
  local found = {}
  for i, entry in ipairs(redis.call('XRANGE', stream, first, last)) do found[i] = entry[2][2] end
  return found
end

-- name: heartbeat
-- JUSTID resets the idle time without counting a delivery.
for _, id in ipairs(args.ids) do
  if is_owned(id) then redis.call('XCLAIM', READY, GROUP, args.me, 0, id, 'JUSTID') end
end
return redis.status_reply('OK')

-- name: sweep
release_due()
if not get_last_delivered_id() then return nil end
local rescued, cursor = {}, '0-0'
repeat
  local reply = redis.call('XAUTOCLAIM', READY, GROUP, args.me, args.idle, cursor, 'COUNT', args.batch)
  cursor = reply[1]
  for _, entry in ipairs(reply[2]) do
    -- Before 7.0, Redis returns nil for a trimmed entry.
    if entry then
      local id, payload = entry[1], entry[2][2]
      if get_pending_entry(id)[4] - 1 > args.limit then
        redis.call('XACK', READY, GROUP, id)
        push_dead(record_failure(payload, 'rescues', 'lease expired'))
      else
        table.insert(rescued, {id, payload})
      end
    end
  end
until #rescued > 0 or cursor == '0-0'
return #rescued > 0 and rescued

-- name: trim
-- Everything before the oldest pending entry is finished; if none is pending, all that was delivered.
local delivered = get_last_delivered_id()
if not delivered then return 0 end
return redis.call('XTRIM', READY, 'MINID', redis.call('XPENDING', READY, GROUP)[2] or delivered)

-- name: unfinished
append_entries(read_payloads(DEAD, '-', '+'), 'dead')
local delivered = get_last_delivered_id()
append_entries(read_payloads(READY, delivered and '(' .. delivered or '-', '+'), 'ready')
if delivered then
  -- A pending id whose entry was trimmed is not listed: its payload is gone.
  for _, entry in ipairs(redis.call('XPENDING', READY, GROUP, '-', '+', 1e9)) do
    append_entries(read_payloads(READY, entry[1], entry[1]), 'running')
  end
end
append_entries(redis.call('ZRANGE', DELAYED, 0, -1), 'delayed')
return listing

-- name: replay_dead
local dead_letters = read_payloads(DEAD, '-', '+')
redis.call('DEL', DEAD)
for _, payload in ipairs(dead_letters) do push(reset_counters(payload)) end
