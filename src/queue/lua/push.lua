-- A push with conditions, or for later.
-- KEYS: the queue's keys, then the holds of dead consumers, as far as the caller knows of them.
-- ARGV: LPUSH or RPUSH; a delay, '@' and a time, or -1 for at once; the length limit or -1; the token
--       of the --unique lock or ''; an id; the producer; the tasks whose twins are running, each as
--       "POSITION LENGTH HOLD"; and any tasks, packed.
-- Returns {'pushed', how many fitted, room left, arrivals}
--      or {'arrived', 0, 0, arrivals}, if one of the tasks may be among those; nothing is pushed
--      or {'holds', holds}, if it must be called again with these holds as keys
--      or {'unlocked'}, if the lock is no longer the caller's.
-- The arrivals are tasks that have become waiting since the --unique search began.
-- uses: leases records arrivals moves schedule

local q, MOST_REPORTED, MOST_HOLDS = queue_at(0), 25000, '3900'
local push_command, limit, token = ARGV[1], tonumber(ARGV[3]), ARGV[4]
local delay, due_at = tonumber(ARGV[2]) or 0, tonumber(string.match(ARGV[2], '^@(%d+)') or 0)
if token ~= '' and call('LINDEX', q.unique, '0') ~= token then return {'unlocked'} end

local length = call('LLEN', q.list)
if limit >= 0 then
  local locking_hold, expired, is_declared = lock_owner(q), expired_holds(q, server_time(), MOST_HOLDS), {}
  for i = QUEUE_KEYS + 1, #KEYS do is_declared[KEYS[i]] = true end
  -- The tasks of a dead consumer count as waiting.
  for _, hold in ipairs(expired) do
    if not is_declared[hold] then return {'holds', expired} end
    if hold ~= locking_hold then length = length + call('LLEN', hold) end
  end
  length = length + call('LLEN', q.inbox) + call('ZCARD', q.delayed) + call('ZCARD', q.retries)
           + (locking_hold and tonumber(call('HGET', q.notes, 'aside')) or 0)
end
local tasks = unpack_tasks(ARGV[8], ARGV[9], limit < 0 and math.huge or limit - length)
local count = #tasks

local arrived, arrivals = token == '' and 0 or call('LLEN', q.unique) - 1, {}
if arrived > 0 then
  arrivals = call('RPOP', q.unique, digits(math.min(arrived, MOST_REPORTED)))
  local has_arrived, must_ask_again = {}, arrived > MOST_REPORTED
  for _, task in ipairs(arrivals) do has_arrived[task] = true end
  for _, task in ipairs(tasks) do must_ask_again = must_ask_again or has_arrived[task] end
  if must_ask_again then return {'arrived', 0, 0, arrivals} end
end

local time, joining, twins, next_twin = math.max(server_time() + math.max(delay, 0), due_at), tasks, {}, 1
while next_twin <= #ARGV[7] do
  local position, size, start = string.match(ARGV[7], '^(%d+) (%d+) ()', next_twin)
  local hold = string.sub(ARGV[7], start, start + size - 1)
  if call('ZSCORE', q.leases, hold) then twins[tonumber(position)], joining = hold, {} end
  next_twin = start + size
end
local make_follower = record_maker(time, ARGV[5], 0, 0, ARGV[6], 'an identical task is running')
for i = 1, joining == tasks and 0 or count do
  if twins[i] then add_follower(q, twins[i], make_follower(i, tasks[i])) else joining[#joining + 1] = tasks[i] end
end

q.is_searcher = token ~= ''
if delay < 0 then
  enter_list(q, push_command == 'RPUSH' and 'front' or 'back', joining)
elseif #joining > 0 then
  local score, make_record, scores_and_records = digits(time), record_maker(time, ARGV[5], 0, 0, ARGV[6], ''), {}
  for i = 1, #joining do
    scores_and_records[2 * i - 1] = score
    scores_and_records[2 * i] = make_record(i, joining[i])
  end
  tell_unique_search(q, joining)
  schedule(q, q.delayed, time, scores_and_records)
end
keep_known(q)
return {'pushed', count, limit - length - count, arrivals}
