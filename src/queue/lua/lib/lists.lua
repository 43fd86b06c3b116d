-- Reading and writing many tasks.

-- Lua's stack takes only so many values at once.
local function call_with_all(command, key, values)
  for first = 1, #values, 1000 do
    call(command, key, unpack(values, first, math.min(first + 999, #values)))
  end
end

-- Returns up to `limit` strings, and stops early at `most_bytes`. read(done, size) must return the
-- next `size` of them. Their sizes are unknown until they are read, so the steps are small.
local function read_in_steps(limit, read, most_bytes)
  local items, done, bytes_left, size = {}, 0, most_bytes or MOST_BYTES, 1
  while done < limit do
    size = math.min(size, limit - done)
    local step, bytes_before = read(done, size), bytes_left
    for i = 1, #step do
      bytes_left = bytes_left - #step[i]
      if bytes_left < 0 and done > 0 then return items end
      done = done + 1
      items[done] = step[i]
    end
    if #step < size or bytes_left <= 0 then break end
    size = math.ceil(math.min(size * 4, 64, bytes_left * #step / (bytes_before - bytes_left + 1)))
  end
  return items
end

-- Returns up to `limit` items from a position on. The command is LRANGE or ZRANGE.
local function read_from(command, key, first, limit, most_bytes)
  return read_in_steps(limit, function(done, size)
    return call(command, key, digits(first + done), digits(first + done + size - 1))
  end, most_bytes)
end

local function reversed(items)
  local result, count = {}, #items
  for i = 1, count do result[i] = items[count + 1 - i] end
  return result
end

-- Returns up to `limit` items from the right end of a list, rightmost first.
local function read_from_right(list, limit, most_bytes)
  return read_in_steps(limit, function(done, size)
    return reversed(call('LRANGE', list, digits(-done - size), digits(-done - 1)))
  end, most_bytes)
end

local function wake_consumers(q)
  redis.pcall('PUBLISH', 'tq:wake:' .. string.sub(q.leases, #'tq:leases:' + 1), '')
end

-- A `push --unique` searches the list, the holds, and then the delayed tasks. It is told of every
-- task that moves the other way, because it may already have searched there.
local function tell_unique_search(q, tasks)
  if call('EXISTS', q.unique) == 1 then call_with_all('RPUSH', q.unique, tasks) end
end

local function make_waiting(q, push_command, tasks)
  tell_unique_search(q, tasks)
  call_with_all(push_command, q.list, tasks)
end

-- Moves the tasks that woke consumers from the inbox back to the head of the queue.
local function restore_inbox(q)
  local tasks = call('LRANGE', q.inbox, '0', '-1')
  if #tasks == 0 then return end
  make_waiting(q, 'RPUSH', tasks)
  call('DEL', q.inbox)
end

-- While a queue's order is incomplete, one hold locks it and claims skip it. Returns that hold.
local function lock_owner(q)
  local hold = call('HGET', q.notes, 'lock')
  return hold and call('ZSCORE', q.leases, hold) and hold
end
