-- Ends a hold: the handled tasks are done, to be retried or failed, and the rest are put back.
-- Does nothing if the hold is gone, so it may be repeated, and cannot touch another's claim.
-- KEYS: the queue's, the hold.
-- ARGV: tasks handled, the hold's id, its consumer; then for each failure, its position, the time
--       until its retry or -1, and the reason.
-- Returns 'settled', or 'more' to be called again.
-- uses holds.lua

local q, hold = queue_at(1), KEYS[QUEUE_KEYS + 1]
local handled, id, consumer = tonumber(ARGV[1]), ARGV[2], ARGV[3]
ignore_maxmemory(q)
if not put_back(q, hold, handled) then return 'more' end

local now, history, done = server_time(), held_history(q, hold), call('LLEN', hold)
for i = 4, #ARGV, 3 do
  local index, pause, reason = tonumber(ARGV[i]), tonumber(ARGV[i + 1]), ARGV[i + 2]
  local task = call('LINDEX', hold, index)
  if task then
    local failures, deaths = history(index)
    local time = now + math.max(pause, 0)
    local record = record_maker(time, id, failures + 1, deaths, consumer, reason)(index, task)
    if pause < 0 then fail(q, time, record) else schedule(q, q.retries, time, {time, record}) end
    done = done - 1
  end
end
end_hold(q, hold)
if done > 0 then count_as(q, 'done', done) end
return 'settled'
