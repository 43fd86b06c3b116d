-- Pauses or resumes a queue.
-- KEYS: the queue's keys. ARGV: 1 to pause, 0 to resume. Returns 1 if it was paused before.

local q = queue_at(0)
ignore_maxmemory(q)
local was_paused = call('DEL', q.paused)
if ARGV[1] == '1' then call('SET', q.paused, '1') end
publish(q)
return was_paused
