-- A push with conditions, or for later.
-- KEYS: the queue's.
-- ARGV: LPUSH or RPUSH, delay or -1, length limit or -1, token of the --unique lock or '', an id,
--       the producer, then the tasks.
-- Returns {'pushed', how many fitted, room left}
--      or {'arrived', tasks}, which became waiting during the --unique search; nothing is pushed
--      or {'unlocked'}, if the lock is no longer the caller's.

local q, FIRST_TASK = queue_at(1), 7
local delay, limit, token = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

if token ~= '' then
  if call('LINDEX', q.unique, 0) ~= token then return {'unlocked'} end
  local arrived = call('LLEN', q.unique) - 1
  if arrived > 0 then return {'arrived', call('RPOP', q.unique, math.min(arrived, 1000))} end
end

local count, length = #ARGV - FIRST_TASK + 1, call('LLEN', q.list)
if limit >= 0 then
  length = length + call('LLEN', q.inbox) + call('ZCARD', q.delayed) + call('ZCARD', q.retries)
  count = math.max(0, math.min(count, limit - length))
end
if count > 0 and delay < 0 then
  call(ARGV[1], q.list, unpack(ARGV, FIRST_TASK, FIRST_TASK + count - 1))
elseif count > 0 then
  local time, scored = server_time() + delay, {}
  local score, make = string.format('%.0f', time), record_maker(time, ARGV[5], 0, 0, ARGV[6], '')
  for i = 1, count do
    scored[2 * i - 1] = score
    scored[2 * i] = make(i, ARGV[FIRST_TASK + i - 1])
  end
  schedule(q, q.delayed, time, scored)
end
return {'pushed', count, limit - length - count}
