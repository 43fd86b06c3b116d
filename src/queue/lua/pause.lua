-- Pauses or resumes a queue. A pause never shortens another.
-- KEYS: the queue's keys. ARGV: the pause's length in milliseconds, -1 for no end, or 0 to resume.
-- Returns 1 if it was paused before.

local q, length = queue_at(0), tonumber(ARGV[1])
local ends = length < 0 and math.huge or server_time() + 1000 * length
ignore_maxmemory(q)
local was_paused = call('EXISTS', q.paused)
if length ~= 0 and was_paused == 1 and (pause_end(q) or math.huge) >= ends then return 1 end
-- A user who lacks a right is refused before a pause has been removed, or left without its end.
if length > 0 then call('PEXPIRE', q.paused, ARGV[1]) end
if length ~= 0 then call('HSET', q.paused, 'until', length > 0 and digits(ends) or '') end
if length > 0 then call('PEXPIRE', q.paused, ARGV[1]) else call('DEL', q.paused) end
if length < 0 then call('HSET', q.paused, 'until', '') end
publish(q)
return was_paused
