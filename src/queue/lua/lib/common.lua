-- This file comes before every script. Times are microseconds on the server's clock. A script that
-- fails keeps its earlier writes, so each step copies a task before it removes it.

local SECOND = 1000000
local WEEK_IN_SECONDS = '604800'

-- A call stops taking tasks at this many bytes, so that it holds up the server only briefly.
local MOST_BYTES = 4194304
-- For the same reason, a call handles only this many tasks one at a time.
local MOST_SINGLY = 4000

local function error_text(raised)
  return type(raised) == 'table' and raised.err or raised
end

-- Runs a command. The server's own errors name neither the command nor the key, so this adds them.
local function call(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    error(reply.err .. ' (' .. command .. ' ' .. tostring((...) or '') .. ')', 0)
  end
  return reply
end

-- Lua's stack takes only so many values at once.
local function call_with_all(command, key, values)
  for first = 1, #values, 1000 do
    call(command, key, unpack(values, first, math.min(first + 999, #values)))
  end
end

-- Returns the first `most` tasks from the two arguments that packed_tasks.h writes.
local function unpack_tasks(packed, last, most)
  local tasks, count, offset = {}, 0, 1
  while last and count < most do
    count = count + 1
    if offset <= #packed then
      tasks[count], offset = struct.unpack('>I4c0', packed, offset)
    else
      tasks[count], last = last, nil
    end
  end
  return tasks
end

local function server_time()
  local clock = call('TIME')
  return clock[1] * SECOND + clock[2]
end

-- Writes a time or a score with all its digits, which not every server does for a Lua number.
local function digits(number)
  return number == 1 and '1' or string.format('%d', number)
end

-- At maxmemory a script may go on writing if its first write frees memory. This write changes
-- nothing, and so lets a full server be drained.
local function ignore_maxmemory(q)
  call('ZREM', q.leases, '')
end

-- Tells every idle consumer of the queue. With no text, each of them looks at the queue at once.
local function publish(q, text)
  redis.pcall('PUBLISH', 'tq:wake:' .. string.sub(q.leases, #'tq:leases:' + 1), text or '')
end

-- Returns when a pause ends by itself. An older tq pauses with a string, which has no end.
local function pause_end(q)
  return tonumber((redis.pcall('HGET', q.paused, 'until')))
end

-- Keeps a queue known for a week, even if it is empty. A user who may not do this works on.
local function keep_known(q)
  redis.pcall('HINCRBY', q.counters, 'known', '0')
  redis.pcall('EXPIRE', q.counters, WEEK_IN_SECONDS)
end

local function add_to_counter(q, counter, amount)
  call('HINCRBY', q.counters, counter, amount)
  call('EXPIRE', q.counters, WEEK_IN_SECONDS)
end
