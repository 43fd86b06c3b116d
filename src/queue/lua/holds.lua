-- Comes before the scripts that end a hold: a list of claimed tasks, next task first, with a lease.

local DEATHS_ALLOWED = 3

-- Returns a function from a position in the hold to that task's failures and deaths.
local function held_history(q, hold)
  local failures, deaths = {}, {}
  for index, f, d in string.gmatch(call('HGET', q.history, hold) or '', '(%d+):(%d+):(%d+)') do
    failures[tonumber(index)], deaths[tonumber(index)] = tonumber(f), tonumber(d)
  end
  return function(index) return failures[index] or 0, deaths[index] or 0 end
end

local function fail(q, time, record)
  call('ZADD', q.failed, time, record)
  count_as(q, 'failed', '1')
end

-- Returns all but the first `keep` tasks to the head of the queue, in order. `death` is given if
-- their consumer died running them. Returns false if there is more to do.
local function put_back(q, hold, keep, death)
  local length = call('LLEN', hold)
  if length <= keep then return true end
  local history = held_history(q, hold)
  restore_inbox(q)
  return length - keep == in_steps(math.min(length - keep, 20000), function(done, size)
    local first = length - done - size
    local tasks, returning = call('LRANGE', hold, first, -1), {}
    for index = first + size - 1, first, -1 do
      local task, failures, deaths = tasks[index - first + 1], history(index)
      if death then deaths = deaths + 1 end
      if death and deaths >= DEATHS_ALLOWED then
        local reason = deaths .. ' consumers died while running it'
        local make = record_maker(death.time, death.id, failures, deaths, death.consumer, reason)
        fail(q, death.time, make(index, task))
        death.failed = death.failed + 1
      else
        remember(q, task, failures, deaths)
        returning[#returning + 1] = task
      end
    end
    make_waiting(q, 'RPUSH', returning)
    call('LTRIM', hold, 0, -size - 1)
    return tasks
  end)
end

local function end_hold(q, hold)
  call('DEL', hold)
  call('HDEL', q.history, hold)
  call('ZREM', q.leases, hold)
end
