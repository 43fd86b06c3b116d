-- Adds tasks that are moving here or coming back, which a full server would refuse as a push.
-- keys: list inbox leases counters unique notes arrivals
-- uses: lists arrivals
-- KEYS: those keys. ARGV: LPUSH or RPUSH, then the tasks.

local q = queue_at(0)
ignore_maxmemory(q)
add_arrivals(q, ARGV[1], {unpack(ARGV, 2)})
