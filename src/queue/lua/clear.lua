-- Deletes a queue's list at once. The server frees it in the background.
-- KEYS: the queue's keys. Returns how many tasks there were, or -1 if the queue is locked.
-- uses: leases tickets calling

local q = queue_at(0)
if lock_owner(q) then return -1 end
local count = call('LLEN', q.list) + call('LLEN', q.inbox)
call('UNLINK', q.list, q.inbox, q.history, q.arrivals)
if call('EXISTS', q.tickets) == 1 then sweep_tickets(q, {}) end
return count
