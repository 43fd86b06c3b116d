-- Ending a hold, which is a list of claimed tasks with the next task first.

local MOST_PUT_BACK = 25000

-- Returns a function from a position in the hold to that task's failures and deaths, and
-- whether any task has some.
local function held_history(q, hold)
  local failures, deaths = {}, {}
  -- Format 1 keeps them in the history.
  local text = call('HGET', q.notes, hold) or call('HGET', q.history, hold) or ''
  for index, failure_count, death_count in string.gmatch(text, '(%d+):(%d+):(%d+)') do
    failures[tonumber(index)], deaths[tonumber(index)] = tonumber(failure_count), tonumber(death_count)
  end
  return function(index) return failures[index] or 0, deaths[index] or 0 end, text ~= ''
end

local function keep_as_failed(q, time, record)
  call('ZADD', q.failed, digits(time), record)
  add_to_counter(q, 'failed', '1')
end

-- Moves all but the first `keep` tasks to the head of the queue, in order. If given,
-- amend(index, task, failures, deaths) returns a task's new count of deaths, or nothing if it has
-- dealt with the task itself. Returns false if there are more than one call should move; the queue
-- then stays locked until the hold ends.
local function put_back(q, hold, keep, amend)
  local length = call('LLEN', hold)
  if length <= keep then return true end
  restore_inbox(q)
  -- Whatever one claim has taken goes back in one call, so that several holds keep their order.
  local tasks = read_from_right(hold, math.min(length - keep, MOST_PUT_BACK), 4 * MOST_BYTES)
  local history, has_history = held_history(q, hold)
  local returning = (has_history or amend) and {} or tasks
  for i = 1, returning == tasks and 0 or #tasks do
    local failures, deaths = history(length - i)
    if amend then deaths = amend(length - i, tasks[i], failures, deaths) end
    if deaths then
      push_history(q, tasks[i], failures, deaths)
      returning[#returning + 1] = tasks[i]
    end
  end
  make_waiting(q, 'RPUSH', returning)
  call('LTRIM', hold, '0', digits(-#tasks - 1))
  -- Tasks that were only set aside have counted as waiting all along.
  if select(2, read_hold_name(hold)) ~= 'aside' then count_arrivals(q, 0, #returning) end
  if length - #tasks == keep then return true end
  if not lock_owner(q) then call('HSET', q.notes, 'lock', hold) end
  return false
end

local function end_hold(q, hold)
  call('DEL', hold)
  call('HDEL', q.history, hold)
  call('HDEL', q.notes, hold, hold .. ':cancel')
  call('ZREM', q.leases, hold)
  if call('HGET', q.notes, 'lock') == hold then
    call('HDEL', q.notes, 'lock', 'head', 'aside')
    wake_consumers(q)
  end
end

-- Does with a hold what `purge --running` or `requeue --running` has asked for. Returns false for a
-- move to another queue, which the requeue makes itself as soon as it sees 'stopped'.
local function obey_cancellation(q, hold, request)
  if request == 'move' then call('HSET', q.notes, hold .. ':cancel', 'stopped') end
  if request == 'move' or request == 'stopped' or request == 'taken' then return false end
  if request ~= 'drop' then
    restore_inbox(q)
    add_arrivals(q, request == 'front' and 'RPUSH' or 'LPUSH', call('LRANGE', hold, '0', '-1'))
  end
  end_hold(q, hold)
  return true
end
