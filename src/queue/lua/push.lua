-- A push with conditions, or for later.
-- keys: list inbox leases delayed retries counters unique notes arrivals
-- uses: lists records leases arrivals
-- KEYS: those keys, then the holds of dead consumers, as far as the caller knows of them.
-- ARGV: LPUSH or RPUSH, the delay or -1, the length limit or -1, the token of the --unique lock or
--       '', an id, the producer, and any tasks: all but the last in one argument, each after its
--       length in four bytes, and then the last.
-- Returns {'pushed', how many fitted, room left, arrivals}
--      or {'arrived', 0, 0, arrivals}, if one of the tasks may be among those; nothing is pushed
--      or {'holds', holds}, if it must be called again with these holds as keys
--      or {'unlocked'}, if the lock is no longer the caller's.
-- The arrivals are tasks that have become waiting since the --unique search began.

local q, MOST_REPORTED, MOST_HOLDS = queue_at(0), 25000, '3900'
local push_command, delay, limit, token = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
if token ~= '' and call('LINDEX', q.unique, '0') ~= token then return {'unlocked'} end

local length = call('LLEN', q.list)
if limit >= 0 then
  local locking_hold, now, is_declared, expired = lock_owner(q), server_time(), {}, {}
  for i = QUEUE_KEYS + 1, #KEYS do is_declared[KEYS[i]] = true end
  -- The tasks of a dead consumer count as waiting.
  local leases = call('ZRANGEBYSCORE', q.leases, '-inf', digits(now + SECOND_CHANCE + 1), 'WITHSCORES',
                      'LIMIT', '0', MOST_HOLDS)
  for i = 1, #leases, 2 do
    local score = tonumber(leases[i + 1])
    if (score <= now or is_marked(score)) and leases[i] ~= locking_hold then expired[#expired + 1] = leases[i] end
  end
  for _, hold in ipairs(expired) do
    if not is_declared[hold] then return {'holds', expired} end
    length = length + call('LLEN', hold)
  end
  length = length + call('LLEN', q.inbox) + call('ZCARD', q.delayed) + call('ZCARD', q.retries)
           + (locking_hold and tonumber(call('HGET', q.notes, 'aside')) or 0)
end
local room, packed, last_task = limit < 0 and math.huge or limit - length, ARGV[7], ARGV[8]
local tasks, count, offset = {}, 0, 1
while last_task and count < room do
  count = count + 1
  if offset <= #packed then
    tasks[count], offset = struct.unpack('>I4c0', packed, offset)
  else
    tasks[count], last_task = last_task, nil
  end
end

local arrived, arrivals = token == '' and 0 or call('LLEN', q.unique) - 1, {}
if arrived > 0 then
  arrivals = call('RPOP', q.unique, digits(math.min(arrived, MOST_REPORTED)))
  local has_arrived, must_ask_again = {}, arrived > MOST_REPORTED
  for _, task in ipairs(arrivals) do has_arrived[task] = true end
  for _, task in ipairs(tasks) do must_ask_again = must_ask_again or has_arrived[task] end
  if must_ask_again then return {'arrived', 0, 0, arrivals} end
end

if count > 0 and delay < 0 then
  local to_front = push_command == 'RPUSH'
  call_with_all(push_command, q.list, tasks)
  count_arrivals(q, to_front and 0 or count, to_front and count or 0, #tasks[count])
elseif count > 0 then
  local time, scores_and_records = server_time() + delay, {}
  local score, make_record = digits(time), record_maker(time, ARGV[5], 0, 0, ARGV[6], '')
  for i = 1, count do
    scores_and_records[2 * i - 1] = score
    scores_and_records[2 * i] = make_record(i, tasks[i])
  end
  schedule(q, q.delayed, time, scores_and_records)
end
keep_known(q)
return {'pushed', count, limit - length - count, arrivals}
