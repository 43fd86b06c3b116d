-- How a claim fills holds when there are batches, retries, tickets, or tasks that have had an attempt.

-- A batch of this size is not returned by the script, because reading it outside Lua is cheaper.
local LEAST_BULK = 64
local FEWEST_FOR_SORT = 64
-- Each task may have another caller, and one call must be able to answer them all.
local MOST_CALLED = 900

local function sort_into_hold(list, count, hold)
  return redis.pcall('SORT', list, 'BY', 'nosort', 'DESC', 'LIMIT', '0', digits(count), 'STORE', hold)
end

-- SORT may be denied to this user, and some servers ignore DESC here, so it is tried out first.
local function sort_works(hold)
  call('RPUSH', hold, 'a', 'b', 'c')
  sort_into_hold(hold, 2, hold)
  local result = table.concat(call('LRANGE', hold, '0', '-1'))
  call('DEL', hold)
  return result == 'cb'
end

-- Measuring a long list takes too long to do for each claim, so the answer is kept for a second.
local function task_size(q, most, now)
  local time, length, size = string.match(call('HGET', q.counters, 'size') or '', '^(%d+):(%d+):(%d+)$')
  if time and math.abs(now - time) < SECOND and q.length > 8 * most and q.length <= tonumber(length) then
    return tonumber(size)
  end
  size = even_task_size(q.list, q.length)
  call('HSET', q.counters, 'size', string.format('%d:%d:%d', now, 2 * q.length, size))
  call('EXPIRE', q.counters, WEEK_IN_SECONDS)
  return size
end

local function takes_retry(q, claim)
  return q.due_retries > 0 and claim.retries == 'first'
end

-- SORT copies many times faster than Lua, but cannot stop at a number of bytes. Returns how many
-- tasks it took, or nothing if it cannot be used.
local function take_by_sorting(q, claim, hold, most)
  most = math.min(most, q.length)
  if most < FEWEST_FOR_SORT or claim.batch < LEAST_BULK or q.has_history or q.has_tickets or takes_retry(q, claim) then return end
  local size = task_size(q, most, claim.now)
  local count = size > 0 and sort_works(hold) and sort_into_hold(q.list, math.min(most, math.ceil(MOST_BYTES / size)), hold)
  if type(count) ~= 'number' then return end
  call('LTRIM', q.list, '0', digits(-count - 1))
  q.length, claim.bytes = q.length - count, claim.bytes + count * size
  return count
end

-- Moves the next task into the hold, and returns it with its failures and deaths. One more death
-- would fail a suspect, so a consumer runs only one at a time, and another holds up its queue.
local function take_next(q, claim, hold)
  local is_retry, task, failures, deaths, forget = takes_retry(q, claim), nil, 0, 0, nil
  if is_retry then
    task, failures, deaths = read_record(call('ZRANGE', q.retries, '0', '0')[1], q.retries)
  elseif q.length == 0 then
    return
  elseif q.has_history then
    failures, deaths, forget = read_history(q, call('LINDEX', q.list, '-1'))
  end
  if deaths + 1 >= MOST_DEATHS and claim.suspects ~= 'any' then
    if claim.suspects == 'none' then
      q.state = 'held_up'
      return
    end
    claim.suspects = 'none'
  end
  if is_retry then
    tell_unique_search(q, {task})
    call('RPUSH', hold, task)
    call('ZREMRANGEBYRANK', q.retries, '0', '0')
    q.due_retries, q.has_taken_due = q.due_retries - 1, true
  else
    task, q.length = call('LMOVE', q.list, hold, 'RIGHT', 'RIGHT'), q.length - 1
    if forget then forget() end
  end
  claim.bytes = claim.bytes + #task
  return task, failures, deaths
end

-- Returns {how many tasks the hold has, their attempts, their tickets, then the tasks unless they are a bulk}.
local function fill_hold(q, claim, hold)
  local most, tasks, attempts = math.min(claim.batch, claim.tasks), {}, {}
  local count = take_by_sorting(q, claim, hold, most) or 0
  for i = 1, count == 0 and math.min(most, q.has_tickets and MOST_CALLED or MOST_SINGLY) or 0 do
    local task, failures, deaths = take_next(q, claim, hold)
    if not task then break end
    count, tasks[i], claim.singly = i, task, claim.singly + 1
    if failures + deaths > 0 then attempts[#attempts + 1] = (i - 1) .. ':' .. failures .. ':' .. deaths end
    -- A task that may have killed a consumer ends its batch, so that the next ones share no blame.
    if claim.bytes >= MOST_BYTES or (deaths > 0 and claim.suspects ~= 'any') then break end
  end
  local filled = {count, table.concat(attempts, ' '), q.has_tickets and bind_tickets(q, hold, tasks, claim.now) or ''}
  for i = 1, claim.batch < LEAST_BULK and #tasks or 0 do filled[3 + i] = tasks[i] end
  if #attempts > 0 then call('HSET', q.notes, hold, filled[2]) end
  return filled
end

local function take_batches(q, claim)
  for i = 1, math.min(q.offered, claim.holds) do
    local hold = KEYS[q.before_holds + i]
    local is_over = claim.tasks == 0 or claim.bytes >= MOST_BYTES or claim.singly >= MOST_SINGLY
    if is_over or (q.length == 0 and not takes_retry(q, claim)) then return end
    call('ZADD', q.leases, digits(claim.now + claim.lease), hold)
    local filled = fill_hold(q, claim, hold)
    if filled[1] == 0 then return call('ZREM', q.leases, hold) end
    q.taken[i], claim.tasks = filled, claim.tasks - filled[1]
  end
end
