-- Adds tasks that are moving here from another queue, which a full server would refuse as a push.
-- keys: list inbox leases unique notes arrivals
-- uses: lists arrivals
-- KEYS: those keys. ARGV: LPUSH or RPUSH, then the tasks.

local q, count, to_front = queue_at(0), #ARGV - 1, ARGV[1] == 'RPUSH'
ignore_maxmemory(q)
make_waiting(q, ARGV[1], {unpack(ARGV, 2)})
count_arrivals(q, to_front and 0 or count, to_front and count or 0)
