-- Puts back a hold whose marked lease has run out, unless it has been renewed since.
-- keys: list inbox leases history failed consumers counters unique notes arrivals
-- uses: lists records leases arrivals holds
-- KEYS: those keys, and the hold. ARGV: how many deaths make a task failed.
-- Returns {tasks that left the hold, how many of them became failed, 1 to be called again}.

local q, hold, most_deaths, now = queue_at(0), KEYS[QUEUE_KEYS + 1], tonumber(ARGV[1]), server_time()
ignore_maxmemory(q)
local expiry = tonumber(call('ZSCORE', q.leases, hold))
if not expiry or not is_marked(expiry) or expiry > now + RECOVERY_MARGIN then return {0, 0, 0} end
add_to_counter(q, 'recovered', '1')

local cancellation = call('HGET', q.notes, hold .. ':cancel')
if cancellation and obey_cancellation(q, hold, cancellation) then return {0, 0, 0} end

local id, use, consumer = read_hold_name(hold)
local failed = 0
local function count_death(index, task, failures, deaths)
  if deaths + 1 < most_deaths then return deaths + 1 end
  local reason = (deaths + 1) .. ' consumers died while running it'
  keep_as_failed(q, now, record_maker(now, id, failures, deaths + 1, consumer, reason)(index, task))
  failed = failed + 1
end

-- A consumer that is still listed never knew of this hold, because its claim arrived late.
call('ZREMRANGEBYSCORE', q.consumers, '-inf', digits(now))
local has_died = use == 'run' and not call('ZSCORE', q.consumers, (string.match(id, '%-(.*)') or '') .. ':' .. consumer)
local length = call('LLEN', hold)
local is_finished = put_back(q, hold, 0, has_died and count_death)
if is_finished then end_hold(q, hold) end
return {length - call('LLEN', hold), failed, is_finished and 0 or 1}
