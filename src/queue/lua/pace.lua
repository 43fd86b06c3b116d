-- Counts a start against the rate of a queue that the claim could not reach, in another slot.
-- KEYS: the queue's. ARGV: time between starts.

local q = queue_at(1)
ignore_maxmemory(q)
spend_turn(q, server_time(), tonumber(ARGV[1]))
