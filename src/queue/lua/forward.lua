-- Drops from a hold the tasks that have been copied to another queue, and renews its lease.
-- KEYS: the queue's, the hold. ARGV: the first and last position to keep, lease.

local q, hold = queue_at(1), KEYS[QUEUE_KEYS + 1]
call('LTRIM', hold, ARGV[1], ARGV[2])
if call('EXISTS', hold) == 1 then
  call('ZADD', q.leases, server_time() + ARGV[3], hold)
else
  call('ZREM', q.leases, hold)
end
