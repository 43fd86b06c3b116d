-- The ends of a hold, which is a list of claimed tasks with the next task first. A task is done
-- (finish.lua), has failed, is put back, is cancelled, or is recovered from a dead consumer.

local MOST_PUT_BACK = 25000
-- This many tasks can be pushed to the front of a locked queue and stay ahead.
local MOST_AHEAD_OF_LOCK = 3000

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

-- Removes all that is noted about a hold that has ended.
local function forget_hold(q, hold)
  call('HDEL', q.notes, hold, hold .. ':cancel', hold .. ':tickets')
  free_followers(q, hold)
end

-- A hold has ended, and some consumer may be waiting for its place; see places.lua.
local function announce_place(q)
  if call('HDEL', q.notes, 'crowded') == 1 then publish(q, 'place') end
end

local function end_hold(q, hold)
  call('DEL', hold)
  call('ZREM', q.leases, hold)
  call('HDEL', q.history, hold)
  forget_hold(q, hold)
  announce_place(q)
  if call('HGET', q.notes, 'lock') == hold then
    call('HDEL', q.notes, 'lock', 'head', 'aside')
    publish(q)
  end
end

-- Keeps one of the hold's tasks for a retry after `pause`, or with no pause as failed. A task that
-- `is_postponed` has asked for that itself, which is no failure.
local function fail_task(q, hold, index, task, failures, deaths, reason, pause, is_postponed)
  local id, _, consumer = read_hold_name(hold)
  local time = server_time() + (pause or 0)
  local record = record_maker(time, id, failures, deaths, consumer, reason)(index, task)
  if pause then
    tell_unique_search(q, {task})
    schedule(q, q.retries, time, {digits(time), record})
    drop_followers(q, hold, {task})
  else
    call('ZADD', q.failed, digits(time), record)
  end
  if not is_postponed then add_to_counter(q, pause and 'retries' or 'failed', '1') end
end

-- Locks the queue for a hold of tasks that are set aside, and notes which task comes after them.
local function lock_for_aside(q, hold)
  call('HSET', q.notes, 'lock', hold, 'head', fingerprint(q.list, -1), 'aside', digits(call('LLEN', hold)))
end

-- Tasks that have been pushed to the front since then belong ahead of those that are set aside.
local function gather_front(q, hold)
  restore_inbox(q)
  local head = call('HGET', q.notes, 'lock') == hold and call('HGET', q.notes, 'head') or ''
  for count = 0, head == '' and -1 or math.min(call('LLEN', q.list) - 1, MOST_AHEAD_OF_LOCK) do
    if fingerprint(q.list, -count - 1) == head then
      for i = count, 1, -1 do
        -- Reading from the inside outwards leaves the first task to be served on the hold's left.
        call('LPUSH', hold, call('LINDEX', q.list, digits(-i)))
      end
      return count > 0 and call('LTRIM', q.list, '0', digits(-count - 1))
    end
  end
end

-- Moves all but the first `keep` tasks to the head of the queue, in order. If its consumer
-- `has_died`, that counts against each task. Returns false if there are more than one call should
-- move; the queue then stays locked until the hold ends. The second result counts failed tasks.
local function put_back(q, hold, keep, has_died)
  local _, use, consumer = read_hold_name(hold)
  local is_aside = use == 'aside'
  if is_aside then gather_front(q, hold) end
  local length = call('LLEN', hold)
  if length <= keep then return true, 0 end
  -- Whatever one claim has taken goes back in one call, so that several holds keep their order.
  local tasks = read_from_right(hold, math.min(length - keep, MOST_PUT_BACK), 4 * MOST_BYTES)
  local history, has_history = held_history(q, hold)
  local returning, attempts, failed = tasks, nil, {}
  local reason = MOST_DEATHS .. ' consumers died while running it'
  if has_history or has_died then
    local positions, new_deaths = {}, has_died and 1 or 0
    returning = {}
    for i = 1, #tasks do
      local failures, deaths = history(length - i)
      if has_died and deaths + 1 >= MOST_DEATHS then
        fail_task(q, hold, length - i, tasks[i], failures, deaths + 1, reason)
        failed[length - i] = failures + deaths + 1
      else
        returning[#returning + 1], positions[#returning + 1] = tasks[i], length - i
      end
    end
    leave_answers(q, hold, consumer, function(position) return failed[position], reason end)
    attempts = function(i)
      local failures, deaths = history(positions[i])
      return failures, deaths + new_deaths
    end
  end
  enter_list(q, is_aside and 'aside' or 'front', returning, attempts)
  free_tickets(q, hold, function(position) return not failed[position] and tasks[length - position] end)
  call('LTRIM', hold, '0', digits(-#tasks - 1))
  drop_followers(q, hold, returning)
  local is_finished = length - #tasks == keep
  if not is_finished and (lock_owner(q) or hold) == hold then
    if is_aside then lock_for_aside(q, hold) else call('HSET', q.notes, 'lock', hold) end
  end
  return is_finished, #tasks - #returning
end

-- Ends the hold if `purge --running` or `requeue --running` has asked for that, and returns true.
-- The note is 'drop', 'back' or 'front'. Any other is from format 2, and counts as 'front'.
local function end_if_cancelled(q, hold)
  local request = call('HGET', q.notes, hold .. ':cancel')
  if not request then return false end
  if request ~= 'drop' then
    local tasks = call('LRANGE', hold, '0', '-1')
    enter_list(q, request == 'back' and 'back' or 'front', tasks)
    free_tickets(q, hold, function(position) return tasks[position + 1] end)
    drop_followers(q, hold, tasks)
  end
  end_hold(q, hold)
  return true
end
