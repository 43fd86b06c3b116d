-- Extends a consumer's leases and its presence. With a lease of 0, the consumer leaves.
-- KEYS: the queue's. ARGV: lease, the consumer or '' to stay unlisted, then its holds.
-- Returns the holds that were recovered. If none ever was, the server has lost its data, and the
-- consumer has the only copy.

local q, now, lost = queue_at(1), server_time(), {}
local expiry = now + ARGV[1]
ignore_maxmemory(q)
if ARGV[2] ~= '' then
  call('ZADD', q.consumers, expiry, ARGV[2])
  if expiry == now then call('ZREMRANGEBYSCORE', q.consumers, '-inf', now) end
end
for i = 3, #ARGV do
  if call('ZSCORE', q.leases, ARGV[i]) then
    call('ZADD', q.leases, expiry, ARGV[i])
  elseif call('HGET', q.counters, 'recovered') then
    lost[#lost + 1] = ARGV[i]
  end
end
return lost
