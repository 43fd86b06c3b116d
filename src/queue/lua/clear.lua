-- Deletes a queue's list at once. The server frees it in the background.
-- keys: list inbox leases history notes arrivals
-- uses: lists
-- KEYS: those keys. Returns how many tasks there were, or -1 if the queue is locked.

local q = queue_at(0)
if lock_owner(q) then return -1 end
local count = call('LLEN', q.list) + call('LLEN', q.inbox)
call('UNLINK', q.list, q.inbox, q.history, q.arrivals)
return count
