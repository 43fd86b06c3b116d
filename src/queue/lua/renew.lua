-- Extends a consumer's leases and its listing, and counts the tasks that other clients have pushed.
-- KEYS: the queue's keys. ARGV: the lease, the consumer's listing or '' for none, then its holds.
-- Returns {tasks left to do, how many holds have been recovered, holds that are missing, holds that
-- are cancelled, living consumers, delayed tasks that are due}.
-- uses: leases arrivals

local q, now, listing = queue_at(0), server_time(), ARGV[2]
local expiry, missing, cancelled = digits(now + ARGV[1]), {}, {}

local MOST_CORRECTED = 5000

-- Moves the first entries of a sorted set to an earlier time.
local function bring_forward(key, by)
  local entries = call('ZRANGE', key, '0', digits(MOST_CORRECTED - 1), 'WITHSCORES')
  for i = 1, #entries, 2 do call('ZADD', key, digits(entries[i + 1] - by), entries[i]) end
end

ignore_maxmemory(q)
for i = 3, #ARGV do
  if call('ZSCORE', q.leases, ARGV[i]) then
    call('ZADD', q.leases, expiry, ARGV[i])
    if call('HGET', q.notes, ARGV[i] .. ':cancel') then cancelled[#cancelled + 1] = ARGV[i] end
  else
    missing[#missing + 1] = ARGV[i]
  end
end

if listing ~= '' then
  -- A listing that would now end sooner than before shows that the server's clock has stepped back.
  -- The other listings are corrected too, so that only one consumer sees the step.
  local step_back = (tonumber(call('ZSCORE', q.consumers, listing)) or 0) - expiry
  if step_back > SECOND then
    bring_forward(q.consumers, step_back)
    bring_forward(q.retries, step_back)
  end
  call('ZADD', q.consumers, expiry, listing)
end
shorten_impossible_leases(q, now, tonumber(ARGV[1]))
keep_known(q)
count_arrivals(q, 0, 0)
return {call('LLEN', q.list) + call('ZCOUNT', q.retries, '-inf', '+inf'),
        tonumber(call('HGET', q.counters, 'recovered')) or 0, missing, cancelled,
        call('ZCOUNT', q.consumers, digits(now), '+inf'), call('ZCOUNT', q.delayed, '-inf', digits(now))}
