-- Counts a start against the rate of a queue that the claim could not reach, in another slot.
-- keys: leases rate
-- uses: rate
-- KEYS: those keys. ARGV: the time between starts.

local q = queue_at(0)
ignore_maxmemory(q)
count_start(q, server_time(), tonumber(ARGV[1]))
