-- Finishes the caller's earlier holds, releases what is due, and moves tasks from the first queue
-- that has any into a new hold. The only gate for priority, pause and rate.
-- KEYS: for each queue in order of priority, its keys and the hold to use; then finished holds.
-- ARGV: queues, tasks wanted, lease, time between starts or 0, 1 to report expired leases;
--       then for each finished hold, its queue's number and its size.
-- Returns {'taken', queue, tasks, history, the task if one was wanted}
--      or {'abandoned', queue, holds}, to be recovered first
--      or {'limited', time to wait}
--      or {'nothing', time until something is due or -1, 1 if a retry is pending, paused queues}.

local count, wanted, lease = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local interval, report_expired = tonumber(ARGV[4]), ARGV[5] == '1'
local now = server_time()
local queues = {}
for n = 1, count do
  queues[n] = queue_at((n - 1) * (QUEUE_KEYS + 1) + 1)
  queues[n].hold = KEYS[n * (QUEUE_KEYS + 1)]
end

local function first_score(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2])
end

local function release(q, key, push_command)
  local records = {}
  in_steps(1000, function(done, size)
    local due = call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', done, size)
    for i = 1, #due do records[done + i] = due[i] end
    return due
  end)
  if #records == 0 then return end
  local tasks = {}
  for i = 1, #records do
    local task, failures, deaths = read_record(records[i])
    remember(q, task, failures, deaths)
    tasks[i] = task
  end
  make_waiting(q, push_command, push_command == 'RPUSH' and reversed(tasks) or tasks)
  call('ZREMRANGEBYRANK', key, 0, #records - 1)
end

local function take_singly(q, most)
  local taken, bytes, history, task = 0, 0, {}, nil
  while taken < math.min(most, 1000) and bytes < MOST_BYTES do
    task = call('LMOVE', q.list, q.hold, 'RIGHT', 'RIGHT')
    local counts = q.has_history and recall(q, task)
    if counts then history[#history + 1] = taken .. ':' .. counts end
    taken, bytes = taken + 1, bytes + #task
    -- A task that may have killed a consumer must not take the next ones down with it.
    if counts and not string.find(counts, ':0$') then break end
  end
  history = table.concat(history, ' ')
  if history ~= '' then call('HSET', q.history, q.hold, history) end
  return taken, history, task
end

local function take_in_bulk(q, most)
  -- SORT copies without making Lua strings, but it is @dangerous and may be denied.
  local taken = redis.pcall('SORT', q.list, 'BY', 'nosort', 'DESC', 'LIMIT', '0', most, 'STORE', q.hold)
  if type(taken) == 'number' then
    while taken > 1 and (tonumber(redis.pcall('MEMORY', 'USAGE', q.hold, 'SAMPLES', '0')) or 0) > MOST_BYTES do
      taken = math.floor(taken / 2)
      call('LTRIM', q.hold, 0, taken - 1)
    end
  else
    taken = in_steps(most, function(done, size)
      local tasks = from_head(q.list, done, size)
      call_with_all('RPUSH', q.hold, tasks)
      return tasks
    end)
  end
  call('LTRIM', q.list, '0', -taken - 1)
  return taken, ''
end

local function time_until_next_start()
  local wait = 0
  for n = 1, count do wait = math.max(wait, (tonumber(call('GET', queues[n].rate)) or 0) - now) end
  return wait
end

if #ARGV == 5 then ignore_maxmemory(queues[1]) end
for i = 1, (#ARGV - 5) / 2 do
  local q, hold = queues[tonumber(ARGV[4 + 2 * i])], KEYS[count * (QUEUE_KEYS + 1) + i]
  if call('DEL', hold) == 1 then count_as(q, 'done', ARGV[5 + 2 * i]) end
  call('ZREM', q.leases, hold)
end

for n = 1, count do
  local q = queues[n]
  q.expiry = first_score(q.leases)
  if report_expired and q.expiry and q.expiry <= now then
    return {'abandoned', n, call('ZRANGEBYSCORE', q.leases, '-inf', now + ABOUT_TO_EXPIRE, 'LIMIT', '0', '100')}
  end
  if call('EXISTS', q.inbox, q.retries, q.delayed, q.paused, q.history) > 0 then
    restore_inbox(q)
    release(q, q.retries, 'RPUSH')
    release(q, q.delayed, 'LPUSH')
    q.is_paused = call('EXISTS', q.paused) == 1
    q.has_history = call('EXISTS', q.history) == 1
    q.may_be_scheduled = true
  end
end

for n = 1, count do
  local q = queues[n]
  q.length = call('LLEN', q.list)
  if wanted > 0 and q.length > 0 and not q.is_paused then
    if interval > 0 then
      local wait = time_until_next_start()
      if wait > 0 then return {'limited', wait} end
      for m = 1, count do spend_turn(queues[m], now, interval) end
    end
    call('ZADD', q.leases, now + lease, q.hold)
    local most = math.min(wanted, q.length)
    local taken, history, task = ((most == 1 or q.has_history) and take_singly or take_in_bulk)(q, most)
    return {'taken', n, taken, history, wanted == 1 and task}
  end
end

local due, retrying, paused = math.huge, 0, {}
for n = 1, count do
  local q = queues[n]
  if report_expired then due = math.min(due, q.expiry or due) end
  if q.may_be_scheduled then
    local retry = first_score(q.retries)
    if retry then retrying = 1 end
    due = math.min(due, retry or due, first_score(q.delayed) or due)
  end
  if q.is_paused then paused[#paused + 1] = n end
  -- What is left belongs to tasks that other clients took.
  if q.has_history and q.length == 0 and not q.expiry then call('UNLINK', q.history) end
  call('ZREMRANGEBYSCORE', q.consumers, '-inf', now)
end
return {'nothing', due == math.huge and -1 or math.max(0, due - now), retrying, paused}
