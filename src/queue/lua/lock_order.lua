-- Takes, extends or, with a lease of 0, releases the lock that keeps tq consumers off a queue while
-- tasks are pushed to its front in several parts. The owner is a hold with no tasks.
-- KEYS: the queue's keys, and the hold. ARGV: the lease. Returns 0 if another hold has the lock.
-- uses: sizes lists leases records arrivals moves schedule tickets holds

local q, hold, lease = queue_at(0), KEYS[QUEUE_KEYS + 1], tonumber(ARGV[1])
ignore_maxmemory(q)
-- The last part may have woken a consumer, whose task must be back in place before the next part.
restore_inbox(q)
if lease == 0 then return end_hold(q, hold) end
local owner = lock_owner(q)
if owner and owner ~= hold then return 0 end
call('ZADD', q.leases, digits(server_time() + lease), hold)
call('HSET', q.notes, 'lock', hold)
return 1
