-- Puts back a hold whose lease has run out, unless it has been renewed since.
-- KEYS: the queue's, the hold. ARGV: the hold's id, its consumer, 1 if that ran the tasks.
-- Returns {tasks that left the hold, how many of them became failed, 1 to be called again}.
-- uses holds.lua

local q, hold, now = queue_at(1), KEYS[QUEUE_KEYS + 1], server_time()
ignore_maxmemory(q)
local expiry = tonumber(call('ZSCORE', q.leases, hold))
if not expiry or expiry > now + ABOUT_TO_EXPIRE then return {0, 0, 0} end

local length = call('LLEN', hold)
local death = ARGV[3] == '1' and {time = now, id = ARGV[1], consumer = ARGV[2], failed = 0}
local finished = put_back(q, hold, 0, death)
count_as(q, 'recovered', '1')
if finished then end_hold(q, hold) end
return {length - call('LLEN', hold), death and death.failed or 0, finished and 0 or 1}
