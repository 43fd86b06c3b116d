-- Looks at queues in order of priority, and moves tasks from the first that has any into a new
-- hold. This is the only gate for priority, pause and rate. On its way it returns tasks from each
-- inbox, releases delayed tasks that are due, and marks expired leases.
-- keys: list inbox leases history delayed retries paused counters rate unique notes arrivals
-- uses: lists records leases sizes rate finish
-- KEYS: for each queue, those keys and then the hold to use; last, perhaps, a hold to finish first.
-- ARGV: tasks wanted, or 0 only to look; the lease; the time between starts, or 0; 1 if expired
--       leases may be marked; when to take due retries, 'first' or 'last', or 'release' to put them
--       in the list; 1 to list the leases of each queue that gives no task; and for a hold
--       to finish, the number of its queue and its size.
-- Returns {number of the queue that gave tasks or 0, how many, their history, the task if one was
--          wanted, the time until the rate allows a start, then a status for each queue looked at}.
-- A status is 0 for a queue with no keys, {'error', text, 1 if its hold may exist}, or
--         {'open', 'paused' or 'locked', tasks waiting, time until the next thing is due or -1,
--          1 if a retry is pending, 1 if a lease has expired, delayed tasks released,
--          holds to recover, leases}.

local wanted, lease, interval = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local may_mark, retry_rule, lists_leases = ARGV[4] == '1', ARGV[5], ARGV[6] == '1'
local queue_count, now = math.floor(#KEYS / (QUEUE_KEYS + 1)), server_time()
local reply, RATE_WAIT = {0, 0, '', '', 0}, 5

local MOST_SHORTENED, MOST_CHECKED = '100', '1000'
local FEWEST_RELEASED, MOST_RELEASED = 16, 2000
local FEWEST_FOR_SORT = 64

local function queue_number(n)
  return queue_at((n - 1) * (QUEUE_KEYS + 1))
end

-- Leases --------------------------------------------------------------------------------------

-- If the server's clock has stepped back, a dead consumer's lease would last that much longer.
local function shorten_impossible_leases(q)
  local leases = call('ZRANGEBYSCORE', q.leases, digits(now + lease + SECOND_CHANCE), '+inf', 'WITHSCORES', 'LIMIT', '0', MOST_SHORTENED)
  for i = 1, #leases, 2 do
    local own_lease = select(4, read_hold_name(leases[i]))
    if own_lease and leases[i + 1] - now > own_lease + SECOND_CHANCE then
      call('ZADD', q.leases, digits(now + own_lease), leases[i])
    end
  end
end

-- Marks the leases that have expired, and notes in `q` the marked ones that have expired again.
local function check_leases(q)
  local leases = call('ZRANGEBYSCORE', q.leases, '-inf', digits(now + SECOND_CHANCE + 1), 'WITHSCORES', 'LIMIT', '0', MOST_CHECKED)
  local any_expired = q.due <= now
  q.due = math.huge
  for i = 1, #leases, 2 do
    local hold, score = leases[i], tonumber(leases[i + 1])
    local second_chance = math.min(SECOND_CHANCE, select(4, read_hold_name(hold)) or lease)
    if is_marked(score) or score <= now then q.has_expired_lease = 1 end
    if may_mark and any_expired and is_marked(score) and score <= now + RECOVERY_MARGIN then
      q.abandoned[#q.abandoned + 1] = hold
    elseif may_mark and any_expired and not is_marked(score) and score <= now + second_chance / 2 then
      -- The dead consumer's later claims expire a moment later, and must be recovered with this one.
      score = now + second_chance
      call('ZADD', q.leases, digits(score) .. '.5', hold)
    end
    if may_mark then q.due = math.min(q.due, score + 1) end
  end
end

-- Delayed tasks and retries ---------------------------------------------------------------------

-- Moves up to `limit` due tasks to the list, and returns how many.
local function release(q, key, push_command, limit)
  local records, tasks = read_from('ZRANGE', key, 0, limit), {}
  if #records == 0 then return 0 end
  -- All are read before the first write, so that a damaged one changes nothing.
  local failures, deaths = {}, {}
  for i = 1, #records do tasks[i], failures[i], deaths[i] = read_record(records[i], key) end
  for i = 1, #records do push_history(q, tasks[i], failures[i], deaths[i]) end
  make_waiting(q, push_command, push_command == 'RPUSH' and reversed(tasks) or tasks)
  call('ZREMRANGEBYRANK', key, '0', digits(#records - 1))
  return #records
end

-- A claim releases about as many tasks as it takes, so a long backlog does not slow any one claim.
local function release_due(q)
  local limit = wanted > 0 and math.min(math.max(2 * wanted, FEWEST_RELEASED), MOST_RELEASED) or MOST_RELEASED
  local delayed = call('ZCOUNT', q.delayed, '-inf', digits(now))
  q.due_retries = call('ZCOUNT', q.retries, '-inf', digits(now))
  q.released = release(q, q.delayed, 'LPUSH', math.min(delayed, limit))
  q.unreleased = delayed - q.released
  if retry_rule == 'release' then
    q.unreleased = q.unreleased + q.due_retries - release(q, q.retries, 'RPUSH', math.min(q.due_retries, limit))
    q.due_retries = 0
  end
end

local function note_next_due(q)
  for _, key in ipairs{q.retries, q.delayed} do
    local score = call('ZRANGEBYSCORE', key, '(' .. digits(now), '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2]
    q.due = math.min(q.due, tonumber(score) or q.due)
    if key == q.retries and (score or q.due_retries > 0) then q.has_retry = 1 end
  end
  if q.unreleased > 0 and wanted == 0 then q.due = now end
end

-- Taking tasks ----------------------------------------------------------------------------------

-- take_retries, take_by_copying and take_from_list return how many tasks they took, their history,
-- and the task if they took only one.

-- A task that may have killed a consumer ends its batch, so that the next ones share no blame.
local function take_retries(q, most)
  local tasks, history = {}, {}
  for i, record in ipairs(read_from('ZRANGE', q.retries, 0, math.min(most, q.due_retries, MOST_RELEASED))) do
    local task, failures, deaths = read_record(record, q.retries)
    tasks[i], history[i] = task, (i - 1) .. ':' .. failures .. ':' .. deaths
    if deaths > 0 then break end
  end
  tell_unique_search(q, tasks)
  call_with_all('RPUSH', q.hold, tasks)
  call('ZREMRANGEBYRANK', q.retries, '0', digits(#tasks - 1))
  return #tasks, history, tasks[#tasks]
end

local function take_by_copying(q, most)
  local tasks, history = read_from_right(q.list, most), {}
  for i = 1, q.has_history and #tasks or 0 do
    local counts = pop_history(q, tasks[i])
    if counts then history[#history + 1] = (i - 1) .. ':' .. counts end
    if counts and not string.find(counts, ':0$') then
      for later = #tasks, i + 1, -1 do tasks[later] = nil end
      break
    end
  end
  call_with_all('RPUSH', q.hold, tasks)
  call('LTRIM', q.list, '0', digits(-#tasks - 1))
  return #tasks, history, tasks[#tasks]
end

local function sort_into_hold(q, list, count)
  return redis.pcall('SORT', list, 'BY', 'nosort', 'DESC', 'LIMIT', '0', digits(count), 'STORE', q.hold)
end

-- SORT may be denied to this user, and some servers ignore DESC here, so it is tried out first.
local function sort_works(q)
  call('RPUSH', q.hold, 'a', 'b', 'c')
  sort_into_hold(q, q.hold, 2)
  local result = table.concat(call('LRANGE', q.hold, '0', '-1'))
  call('DEL', q.hold)
  return result == 'cb'
end

-- Measuring a long list takes too long to do for each claim, so the answer is kept for a second.
local function task_size(q, most)
  local time, length, size = string.match(call('HGET', q.counters, 'size') or '', '^(%d+):(%d+):(%d+)$')
  if time and math.abs(now - time) < SECOND and q.length > 8 * most and q.length <= tonumber(length) then
    return tonumber(size)
  end
  size = even_task_size(q.list, q.length)
  call('HSET', q.counters, 'size', string.format('%d:%d:%d', now, 2 * q.length, size))
  call('EXPIRE', q.counters, WEEK_IN_SECONDS)
  return size
end

local function take_from_list(q, most)
  if most == 1 and not q.has_history then
    return 1, {}, call('LMOVE', q.list, q.hold, 'RIGHT', 'RIGHT')
  end
  -- SORT copies several times faster than Lua, but cannot stop at a number of bytes.
  local size = most >= FEWEST_FOR_SORT and not q.has_history and task_size(q, most) or 0
  local taken = size > 0 and sort_works(q) and sort_into_hold(q, q.list, math.min(most, math.ceil(MOST_BYTES / size)))
  if type(taken) ~= 'number' then return take_by_copying(q, q.has_history and math.min(most, MOST_RELEASED) or most) end
  call('LTRIM', q.list, '0', digits(-taken - 1))
  return taken, {}
end

local function rate_allows_start()
  for n = 1, queue_count do
    reply[RATE_WAIT] = math.max(reply[RATE_WAIT], next_start(queue_number(n), now) - now)
  end
  if reply[RATE_WAIT] > 0 then return false end
  for n = 1, queue_count do count_start(queue_number(n), now, interval) end
  return true
end

local function take(q, n)
  q.has_hold = 1
  call('ZADD', q.leases, digits(now + lease), q.hold)
  local taken, history, task
  if q.due_retries > 0 and (retry_rule == 'first' or q.length == 0) then
    taken, history, task = take_retries(q, wanted)
    q.due_retries = q.due_retries - taken
  else
    taken, history, task = take_from_list(q, math.min(wanted, q.length))
    q.length = q.length - taken
    if q.length == 0 then call('DEL', q.arrivals) else call('ZADD', q.arrivals, 'XX', 'INCR', digits(taken), 'waiting') end
  end
  history = #history > 0 and table.concat(history, ' ') or ''
  if history ~= '' then call('HSET', q.notes, q.hold, history) end
  reply[1], reply[2], reply[3], reply[4] = n, taken, history, wanted == 1 and task or ''
end

-- Returns the queue's status, and true if the queues after it must not be served.
local function look_at(q, n)
  if n == 1 and not ARGV[7] then ignore_maxmemory(q) end
  if n < queue_count and call('EXISTS', q.list, q.inbox, q.leases, q.retries, q.delayed, q.paused, q.history) == 0 then
    return 0
  end
  local state, first_lease = 'open', call('ZRANGE', q.leases, '0', '0', 'WITHSCORES')[2]
  q.due, q.due_retries, q.unreleased, q.abandoned = tonumber(first_lease) or math.huge, 0, 0, {}
  if first_lease then shorten_impossible_leases(q) end
  if q.due <= now + SECOND_CHANCE + 1 then check_leases(q) end

  local has_other_keys = call('EXISTS', q.inbox, q.retries, q.delayed, q.paused, q.history, q.notes) > 0
  if has_other_keys then
    restore_inbox(q)
    if not first_lease then call('DEL', q.notes) end
    if call('EXISTS', q.paused) == 1 then state = 'paused' end
    if lock_owner(q) then state = 'locked' else release_due(q) end
    q.has_history = call('EXISTS', q.history) == 1
  end

  q.length = call('LLEN', q.list)
  local has_tasks = wanted > 0 and state == 'open' and q.length + q.due_retries > 0
  if has_tasks and #q.abandoned == 0 and (interval == 0 or rate_allows_start()) then
    take(q, n)
  elseif has_other_keys then
    note_next_due(q)
    -- Any history that is left belongs to tasks that other clients took.
    if q.has_history and q.length == 0 and not first_lease then call('UNLINK', q.history) end
  end
  local status = {state, q.length + q.due_retries + q.unreleased, q.due == math.huge and -1 or math.max(0, q.due - now),
                  q.has_retry or 0, q.has_expired_lease or 0, q.released or 0}
  if #q.abandoned > 0 or (lists_leases and first_lease) then
    status[7], status[8] = q.abandoned, lists_leases and not has_tasks and call('ZRANGE', q.leases, '0', '-1', 'WITHSCORES') or {}
  end
  return status, has_tasks or (wanted > 0 and #q.abandoned > 0)
end

if ARGV[7] then finish(queue_number(tonumber(ARGV[7])), KEYS[#KEYS], ARGV[8]) end

-- Damage under one queue's keys must not stop the others.
for n = 1, queue_count do
  local q = queue_number(n)
  q.hold = KEYS[n * (QUEUE_KEYS + 1)]
  local ok, status, is_last = pcall(look_at, q, n)
  reply[5 + n] = ok and status or {'error', error_text(status), q.has_hold or 0}
  if is_last then break end
end
return reply
