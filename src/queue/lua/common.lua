-- Comes before every script. Times are microseconds on the server's clock. A script that fails
-- keeps its earlier writes, so each step copies a task before it removes it.

-- Bounds how long one call can hold up the server.
local MOST_BYTES = 4194304

-- A dead consumer's leases end moments apart. Recovering them together keeps their tasks in order.
local ABOUT_TO_EXPIRE = 50000

-- The server's own errors name neither the command nor the key.
local function call(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    error(reply.err .. ' (' .. command .. ' ' .. tostring((...) or '') .. ')', 0)
  end
  return reply
end

local function server_time()
  local clock = call('TIME')
  return clock[1] * 1000000 + clock[2]
end

-- The keys of a queue, in the order of Queue::declare, from KEYS[first] on.
local QUEUE_KEYS = 12
local function queue_at(first)
  return {
    list = KEYS[first], inbox = KEYS[first + 1], leases = KEYS[first + 2],
    history = KEYS[first + 3], delayed = KEYS[first + 4], retries = KEYS[first + 5],
    failed = KEYS[first + 6], paused = KEYS[first + 7], consumers = KEYS[first + 8],
    counters = KEYS[first + 9], rate = KEYS[first + 10], unique = KEYS[first + 11],
  }
end

-- At maxmemory a script may go on writing if its first write frees memory. This one changes
-- nothing, and lets a full server be drained.
local function ignore_maxmemory(q)
  call('ZREM', q.leases, '')
end

local function count_as(q, outcome, tasks)
  call('HINCRBY', q.counters, outcome, tasks)
  call('EXPIRE', q.counters, '604800')
end

local function spend_turn(q, now, interval)
  local next_start = math.max(tonumber(call('GET', q.rate)) or 0, now) + interval
  call('SET', q.rate, next_start, 'PX', math.ceil((next_start - now) / 1000) + 1)
end

local function wake_consumers(q)
  redis.pcall('PUBLISH', 'tq:wake:' .. string.sub(q.inbox, #'tq:inbox:' + 1), '')
end

-- Lua's stack takes only so many values at once.
local function call_with_all(command, key, values)
  for first = 1, #values, 1000 do
    call(command, key, unpack(values, first, math.min(first + 999, #values)))
  end
end

-- Calls step(done, size), which returns the strings that it dealt with, in growing sizes until
-- `limit` of them, MOST_BYTES, or the end. Returns how many there were.
local function in_steps(limit, step)
  local done, bytes, size = 0, 0, 1
  while done < limit and bytes < MOST_BYTES do
    size = math.min(size, limit - done)
    local items = step(done, size)
    for i = 1, #items do bytes = bytes + #items[i] end
    done = done + #items
    if #items < size then break end
    size = math.min(size * 4, 256)
  end
  return done
end

local function reversed(items)
  local result, count = {}, #items
  for i = 1, count do result[i] = items[count + 1 - i] end
  return result
end

-- Up to `size` tasks, oldest first, after the `skipped` oldest.
local function from_head(list, skipped, size)
  return reversed(call('LRANGE', list, -skipped - size, -skipped - 1))
end

-- Every way back into the list. A `push --unique` that is part way through its search is told,
-- since it may already have looked there.
local function make_waiting(q, push_command, tasks)
  if call('EXISTS', q.unique) == 1 then call_with_all('RPUSH', q.unique, tasks) end
  call_with_all(push_command, q.list, tasks)
end

local function restore_inbox(q)
  local tasks = call('LRANGE', q.inbox, '0', '-1')
  if #tasks == 0 then return end
  make_waiting(q, 'RPUSH', tasks)
  call('DEL', q.inbox)
end

-- Records ------------------------------------------------------------------------------------

-- Returns a function from a position and a task to its record.
local function record_maker(time, id, failures, deaths, consumer, reason)
  local before = string.format('1 %.0f %s.', time, id)
  local after = string.format(' %d %d %s %d ', failures, deaths, consumer, #reason) .. reason
  return function(index, task) return before .. string.format('%05d', index) .. after .. task end
end

-- Returns the task, its failures, its deaths and the record's time.
local function read_record(record)
  local time, failures, deaths, length, start =
    string.match(record, '^1 (%d+) %S+ (%d+) (%d+) %S+ (%d+) ()')
  if not start or start + length > #record + 1 then
    error('ERR a stored record is damaged, or was written by a newer tq', 0)
  end
  return string.sub(record, start + length), tonumber(failures), tonumber(deaths), tonumber(time)
end

local function schedule(q, key, time, scored_records)
  local earlier = call('ZCOUNT', key, '-inf', time)
  call_with_all('ZADD', key, scored_records)
  if earlier == 0 then wake_consumers(q) end
end

-- History ------------------------------------------------------------------------------------
-- A waiting task has no envelope, so its counts wait in a stack under the hash of its bytes.
-- Identical tasks cannot be told apart, so each may take any entry.

local function remember(q, task, failures, deaths)
  if failures + deaths == 0 then return end
  local digest = redis.sha1hex(task)
  local depth = call('HINCRBY', q.history, digest, '1')
  call('HSET', q.history, digest .. ':' .. depth, failures .. ':' .. deaths)
end

-- Returns "FAILURES:DEATHS", or false.
local function recall(q, task)
  local digest = redis.sha1hex(task)
  local depth = tonumber(call('HGET', q.history, digest))
  if not depth then return false end
  local counts = call('HGET', q.history, digest .. ':' .. depth)
  call('HDEL', q.history, digest .. ':' .. depth)
  if call('HINCRBY', q.history, digest, '-1') <= 0 then call('HDEL', q.history, digest) end
  return counts
end
