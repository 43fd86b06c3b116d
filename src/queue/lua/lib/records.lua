-- Records of delayed and failed tasks, and the attempts of waiting ones. See docs/storage.md.

-- A task becomes failed when this many consumers have died running it.
local MOST_DEATHS = 3

-- Returns a function from a position and a task to its record.
local function record_maker(time, id, failures, deaths, consumer, reason)
  local before = string.format('1 %d %s.', time, id)
  local after = string.format(' %d %d %s %d ', failures, deaths, consumer, #reason) .. reason
  return function(index, task) return before .. string.format('%05d', index) .. after .. task end
end

-- Returns the task, its failures, its deaths and the reason. `key` is only for the error.
local function read_record(record, key)
  local failures, deaths, length, start = string.match(record, '^1 %d+ %S+ (%d+) (%d+) %S+ (%d+) ()')
  if not start or start + length > #record + 1 then
    error('ERR a stored record is damaged, or was written by a newer tq (in ' .. key .. ')', 0)
  end
  return string.sub(record, start + length), tonumber(failures), tonumber(deaths),
         string.sub(record, start, start + length - 1)
end

-- A waiting task has no envelope, so its attempts wait in a stack under the hash of its bytes.
-- Identical tasks cannot be told apart, so each of them may take any entry.
local function push_history(q, task, failures, deaths)
  if failures + deaths == 0 then return end
  local digest = redis.sha1hex(task)
  local depth = call('HINCRBY', q.history, digest, '1')
  call('HSET', q.history, digest .. ':' .. depth, failures .. ':' .. deaths)
end

-- Returns a waiting task's failures and deaths, and a function that removes them from the history.
local function read_history(q, task)
  local digest = redis.sha1hex(task)
  local depth = tonumber(call('HGET', q.history, digest))
  local entry = depth and digest .. ':' .. depth
  local failures, deaths = string.match(entry and call('HGET', q.history, entry) or '', '(%d+):(%d+)')
  return tonumber(failures) or 0, tonumber(deaths) or 0, function()
    if depth == 1 then return call('HDEL', q.history, entry, digest) end
    if depth then return call('HDEL', q.history, entry), call('HINCRBY', q.history, digest, '-1') end
  end
end

-- These tasks have left the list without being claimed.
local function forget_histories(q, tasks)
  for i = 1, call('EXISTS', q.history) == 1 and #tasks or 0 do select(3, read_history(q, tasks[i]))() end
end
