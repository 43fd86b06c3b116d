-- Pauses or resumes a queue. KEYS: the queue's. ARGV: 1 to pause, 0 to resume.

local q = queue_at(1)
ignore_maxmemory(q)
if ARGV[1] == '1' then call('SET', q.paused, '1') else call('DEL', q.paused) end
wake_consumers(q)
