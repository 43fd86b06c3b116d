-- Ends a hold: the handled tasks are done, to be retried or failed, and the rest are put back. It
-- does nothing unless this queue's leases list the hold, so it may be repeated, and can touch
-- neither another consumer's claim nor another queue's.
-- KEYS: the queue's keys, the hold, and the keys of each caller that is to be answered.
-- ARGV: how many tasks were handled; the milliseconds that they took; the failures, each as
--       "POSITION PAUSE ATTEMPTS LENGTH REASON", with a pause of -1 for no retry, and the 0 or 1
--       attempts that it spends; and each of those callers, with its frames.
-- Returns {'settled'}, {'cancelled'}, {'more'} to be called again, or {'missing', how many holds
-- have been recovered, 1 if any has been settled}, by which the caller can tell why it is missing.
-- uses: sizes lists leases records arrivals moves schedule tickets holds

local q, hold, handled = queue_at(0), KEYS[QUEUE_KEYS + 1], tonumber(ARGV[1])
ignore_maxmemory(q)
if not call('ZSCORE', q.leases, hold) then
  return {'missing', tonumber(call('HGET', q.counters, 'recovered')) or 0, call('HGET', q.counters, 'done') and 1 or 0}
end
add_to_counter(q, 'done', '0')

if end_if_cancelled(q, hold) then return {'cancelled'} end
if not put_back(q, hold, handled) then return {'more'} end

local history, done = held_history(q, hold), call('LLEN', hold)
local next_failure, retried, longest_pause = 1, {}, 0
while next_failure <= #ARGV[3] do
  local index, pause, spent, length, start = string.match(ARGV[3], '^(%d+) (%-?%d+) (%d) (%d+) ()', next_failure)
  local reason, task = string.sub(ARGV[3], start, start + length - 1), call('LINDEX', hold, index)
  next_failure, index, pause = start + length, tonumber(index), tonumber(pause)
  if task then
    local failures, deaths = history(index)
    fail_task(q, hold, index, task, failures + spent, deaths, reason, pause >= 0 and pause or nil, spent == '0')
    done, retried[index], longest_pause = done - 1, pause >= 0 and task, math.max(longest_pause, pause)
  end
end
local tickets = next(retried) and free_tickets(q, hold, function(position) return retried[position] end) or {}
if #tickets > 0 then note_retried(q, tickets, server_time() + longest_pause) end
-- Damage under a caller's keys must not make the tasks run again.
for i = 4, #ARGV, 2 do
  if heard_at(q, ARGV[i]) then pcall(send_entry, caller_at(QUEUE_KEYS + i - 3, ARGV[i]), ARGV[i + 1]) end
end
end_hold(q, hold)
call('HINCRBY', q.counters, 'done', digits(done))
if ARGV[2] ~= '0' then call('HINCRBY', q.counters, 'milliseconds', ARGV[2]) end
return {'settled'}
