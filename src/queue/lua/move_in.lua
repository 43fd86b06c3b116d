-- Adds tasks that are moving here or coming back, which a full server would refuse as a push.
-- KEYS: the queue's keys. ARGV: LPUSH or RPUSH, then the tasks.
-- uses: records arrivals moves

local q = queue_at(0)
ignore_maxmemory(q)
enter_list(q, ARGV[1] == 'RPUSH' and 'front' or 'back', {unpack(ARGV, 2)})
