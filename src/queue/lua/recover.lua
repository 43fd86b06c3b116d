-- Puts back a hold that a claim has handed to the caller, unless its lease has changed since.
-- KEYS: the queue's keys, and the hold. ARGV: the lease that the claim gave it.
-- Returns {tasks that left the hold, how many of them became failed, '' or the lease with which to
--          call again}.
-- uses: sizes lists leases records arrivals moves schedule tickets holds

local q, hold, now = queue_at(0), KEYS[QUEUE_KEYS + 1], server_time()
ignore_maxmemory(q)
if tonumber(call('ZSCORE', q.leases, hold)) ~= tonumber(ARGV[1]) then return {0, 0, ''} end
add_to_counter(q, 'recovered', '1')
if end_if_cancelled(q, hold) then return {0, 0, ''} end

-- A consumer that is still listed never knew of this hold, because its claim arrived late.
local id, use, consumer = read_hold_name(hold)
call('ZREMRANGEBYSCORE', q.consumers, '-inf', digits(now))
local has_died = use == 'run' and not call('ZSCORE', q.consumers, (string.match(id, '%-(.*)') or '') .. ':' .. consumer)
local length = call('LLEN', hold)
local is_finished, failed = put_back(q, hold, 0, has_died)
local lease = is_finished and '' or digits(math.max(tonumber(ARGV[1]), now + SECOND)) .. '.5'
if is_finished then end_hold(q, hold) else call('ZADD', q.leases, lease, hold) end
return {math.max(0, length - call('LLEN', hold)), failed, lease}
