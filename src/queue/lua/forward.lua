-- Drops from a hold the tasks that have been copied to another queue, and renews its lease.
-- keys: leases notes
-- KEYS: those keys, and the hold. ARGV: the first and the last position to keep, the lease.

local q, hold = queue_at(0), KEYS[QUEUE_KEYS + 1]
call('LTRIM', hold, ARGV[1], ARGV[2])
if call('EXISTS', hold) == 1 then
  call('ZADD', q.leases, digits(server_time() + ARGV[3]), hold)
else
  call('ZREM', q.leases, hold)
  call('HDEL', q.notes, hold, hold .. ':cancel')
end
