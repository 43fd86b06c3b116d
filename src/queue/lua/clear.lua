-- Deletes a whole part of a queue at once; the server frees it in the background.
-- KEYS: the queue's. ARGV: part. Returns how many tasks it held.

local q = queue_at(1)
local key = q[ARGV[1]]
local count = key == q.list and call('LLEN', key) + call('LLEN', q.inbox) or call('ZCARD', key)
call('UNLINK', key)
if key == q.list then
  call('UNLINK', q.inbox)
  if call('EXISTS', q.leases) == 0 then call('UNLINK', q.history) end
end
return count
