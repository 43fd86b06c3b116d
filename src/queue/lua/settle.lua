-- Ends a hold: the handled tasks are done, to be retried or failed, and the rest are put back. It
-- does nothing unless this queue's leases list the hold, so it may be repeated, and can touch
-- neither another consumer's claim nor another queue's.
-- keys: list inbox leases history retries failed counters unique notes arrivals
-- uses: lists records leases arrivals holds
-- KEYS: those keys, and the hold.
-- ARGV: how many tasks were handled; the failures, each as "POSITION PAUSE LENGTH REASON" with a
--       pause of -1 for no retry.
-- Returns {'settled'}, {'cancelled'}, {'more'} to be called again, or {'missing', how many holds
-- have been recovered, 1 if any has been settled}, by which the caller can tell why it is missing.

local q, hold, handled = queue_at(0), KEYS[QUEUE_KEYS + 1], tonumber(ARGV[1])
ignore_maxmemory(q)
if not call('ZSCORE', q.leases, hold) then
  return {'missing', tonumber(call('HGET', q.counters, 'recovered')) or 0, call('HGET', q.counters, 'done') and 1 or 0}
end
add_to_counter(q, 'done', '0')

local cancellation = call('HGET', q.notes, hold .. ':cancel')
if cancellation then
  obey_cancellation(q, hold, cancellation)
  return {'cancelled'}
end
if not put_back(q, hold, handled) then return {'more'} end

local now, history, done = server_time(), held_history(q, hold), call('LLEN', hold)
local id, _, consumer = read_hold_name(hold)
local next_failure = 1
while next_failure <= #ARGV[2] do
  local index, pause, length, start = string.match(ARGV[2], '^(%d+) (%-?%d+) (%d+) ()', next_failure)
  local reason, task = string.sub(ARGV[2], start, start + length - 1), call('LINDEX', hold, index)
  next_failure, index, pause = start + length, tonumber(index), tonumber(pause)
  if task then
    local failures, deaths = history(index)
    local time = now + math.max(pause, 0)
    local record = record_maker(time, id, failures + 1, deaths, consumer, reason)(index, task)
    if pause < 0 then
      keep_as_failed(q, time, record)
    else
      schedule(q, q.retries, time, {digits(time), record})
      call('HINCRBY', q.counters, 'retries', '1')
    end
    done = done - 1
  end
end
end_hold(q, hold)
call('HINCRBY', q.counters, 'done', digits(done))
return {'settled'}
