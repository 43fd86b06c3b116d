-- Asks the owner of a hold to stop running its task. The owner finds out when it next renews.
-- KEYS: the queue's keys, and the hold. ARGV: what is to become of the task: 'drop', 'back' or 'front'.
-- Returns 1, or 0 if the hold has ended.

local q, hold = queue_at(0), KEYS[QUEUE_KEYS + 1]
ignore_maxmemory(q)
if not call('ZSCORE', q.leases, hold) then return 0 end
call('HSET', q.notes, hold .. ':cancel', ARGV[1])
return 1
