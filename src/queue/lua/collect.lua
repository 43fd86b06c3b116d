-- Drops the entries that a caller has read, and returns the next ones. It may be repeated.
-- KEYS: the queue's keys, and the caller's.
-- ARGV: the caller; how many entries it has read since the last call, and the number that starts the
--       last of them; and 'read', 'check', 'leave', or 'leave_account' if a push may still be on its way.
-- Returns {entries}. After a check that has left no entry unread and has found the queue empty, it
-- returns {entries, the numbers of the tasks that can still be answered}. A caller has left when it
-- gets no entries.
-- uses: sizes lists leases tickets calling

local q, caller = queue_at(0), caller_at(QUEUE_KEYS, ARGV[1])
local read, mode, MOST_ENTRIES = tonumber(ARGV[2]), ARGV[4], 2000
ignore_maxmemory(q)

if read > 0 and string.match(call('LINDEX', caller.answers, digits(read - 1)) or '', '^%d+') == ARGV[3] then
  call('LTRIM', caller.answers, digits(read), '-1')
  call('HSET', caller.account, 'read', ARGV[3])
end
if mode ~= 'read' then
  for _, left in ipairs(call('ZRANGE', q.tickets, '[!' .. caller.id .. ':', '(!' .. caller.id .. ';', 'BYLEX')) do
    send_entry(caller, string.sub(left, #caller.id + 3))
    call('ZREM', q.tickets, left)
  end
end
local unread = call('LLEN', caller.answers)
local entries = read_in_steps(math.min(unread, MOST_ENTRIES), 16, function(done, size)
  return call('LRANGE', caller.answers, digits(done), digits(done + size - 1))
end)
if mode == 'read' then return {entries} end
if mode == 'check' then
  keep_caller(q, caller)
  return {entries, #entries == unread and sweep_tickets(q, caller) or nil}
end

call('ZREM', q.callers, caller.id)
if unread > 0 then return {entries} end
if mode == 'leave' then call('DEL', caller.account) end
if call('EXISTS', q.callers) == 0 then call('UNLINK', q.tickets, q.retried) end
if call('EXISTS', q.tickets) == 1 then sweep_tickets(q, caller) end
return {entries}
