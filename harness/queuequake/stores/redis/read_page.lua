-- Read one bounded page of a database, so that no call blocks the server. The presets use this script too.
--
-- ARGV: a mode, a cursor, and a JSON list of selectors {type, name, sample, from_tail}. `name` and `sample`
-- are Lua patterns. `sample` must match the first or last element of a list, or a field name of a hash.
--   scan: returns {next cursor, the selected keys of one SCAN page}.
--   read: reads the selected KEYS in order, the first from the cursor ('' is its start). Returns
--         {count of finished keys, cursor in the next key, {{key, type, elements}, ...}}.
local mode, cursor = ARGV[1], ARGV[2]

local budget = 2 ^ 21 -- in bytes; each element and each call is charged a fixed cost too
local ELEMENT_COST, CALL_COST = 256, 512
-- The size of an element is unknown until it has been read, so each call requests only a few.
local MAX_COUNT, CHUNK_BYTES = 16, 2 ^ 20

local selectors = {}
for _, selector in ipairs(cjson.decode(ARGV[3])) do
  selectors[selector.type] = selectors[selector.type] or {}
  table.insert(selectors[selector.type], selector)
end

local function matches_sample(pattern, ...)
  local sample = redis.call(...)
  budget = budget - #sample
  return string.find(sample, pattern)
end

local function find_selector(key, type, check_sample)
  for _, selector in ipairs(selectors[type] or {}) do
    local sample = check_sample and selector.sample ~= '' and selector.sample
    if (selector.name == '' or string.find(key, selector.name)) and (
      not sample
      or type == 'hash' and matches_sample(sample, 'HRANDFIELD', key)
      or type == 'list' and (matches_sample(sample, 'LINDEX', key, 0) or matches_sample(sample, 'LINDEX', key, -1))
    ) then
      return selector
    end
  end
end

if mode == 'scan' then
  local page, selected = redis.call('SCAN', cursor, 'COUNT', 1000), {}
  for _, key in ipairs(page[2]) do
    -- A sample that exceeds the budget is checked when the key is read.
    if find_selector(key, redis.call('TYPE', key).ok, budget > 0) then
      selected[#selected + 1] = key
    end
  end
  return {page[1], selected}
end

-- Each reader returns some elements, and the next cursor or '' at the end of the key.
local function create_scanner(command)
  return function(key, start, count)
    local page = redis.call(command, key, start == '' and 0 or start, 'COUNT', count)
    return page[2], page[1] == '0' and '' or page[1]
  end
end

local readers = {hash = create_scanner('HSCAN'), set = create_scanner('SSCAN'), zset = create_scanner('ZSCAN')}

function readers.string(key, start)
  local offset = tonumber(start) or 0
  local chunk = redis.call('GETRANGE', key, offset, offset + CHUNK_BYTES - 1)
  return {chunk}, #chunk == CHUNK_BYTES and tostring(offset + CHUNK_BYTES) or ''
end

-- Indexes count from the end at which jobs are pushed: a push then repeats an element, and a pop skips none.
function readers.list(key, start, count, from_tail)
  local offset = tonumber(start) or 0
  local first = from_tail and -offset - count or offset
  local elements = redis.call('LRANGE', key, first, first + count - 1)
  return elements, #elements == count and tostring(offset + count) or ''
end

function readers.stream(key, start, count)
  local entries, elements = redis.call('XRANGE', key, start == '' and '-' or start, '+', 'COUNT', count), {}
  for _, entry in ipairs(entries) do
    for _, element in ipairs(entry[2]) do
      elements[#elements + 1] = element
    end
  end
  return elements, #entries == count and '(' .. entries[count][1] or ''
end

local records = {}
for index, key in ipairs(KEYS) do
  if budget <= 0 then
    return {index - 1, '', records}
  end
  budget = budget - CALL_COST
  local type = redis.call('TYPE', key).ok
  local selector = find_selector(key, type, cursor == '')
  if selector then
    local elements, count = {}, 1
    records[#records + 1] = {key, type, elements}
    repeat
      local chunk
      chunk, cursor = readers[type](key, cursor, count, selector.from_tail)
      local largest = 1
      for _, element in ipairs(chunk) do
        elements[#elements + 1] = element
        budget = budget - #element - ELEMENT_COST
        largest = math.max(largest, #element)
      end
      budget = budget - CALL_COST
      count = math.max(1, math.min(MAX_COUNT, math.floor(CHUNK_BYTES / largest)))
    until cursor == '' or budget <= 0
    if cursor ~= '' then
      return {index - 1, cursor, records}
    end
  end
  cursor = ''
end
return {#KEYS, '', records}
