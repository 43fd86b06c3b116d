-- Counts tasks that have just been pushed with a plain command, so that their age is known.
-- keys: list inbox counters notes arrivals
-- uses: arrivals
-- KEYS: those keys. ARGV: tasks pushed at the back, tasks pushed at the front, the size of the last.

local q = queue_at(0)
-- This write changes nothing. A full server refuses it, as it will have refused the push.
call('ZADD', q.arrivals, 'XX', '0', '')
count_arrivals(q, tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]))
keep_known(q)
