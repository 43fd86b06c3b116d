-- Pauses or resumes a queue.
-- keys: leases paused
-- uses: lists
-- KEYS: those keys. ARGV: 1 to pause, 0 to resume. Returns 1 if it was paused before.

local q = queue_at(0)
ignore_maxmemory(q)
local was_paused = call('DEL', q.paused)
if ARGV[1] == '1' then call('SET', q.paused, '1') end
wake_consumers(q)
return was_paused
