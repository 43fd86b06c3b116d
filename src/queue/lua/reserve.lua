-- Reserves times at which a consumer with --rate may start tasks, in each of these queues. The
-- first is one of the caller's intervals after the last start that anyone has reserved.
-- KEYS: each queue's keys. ARGV: the interval, how many starts, and how soon and how far ahead they may lie.
-- Returns {how many were reserved, the time until the first, the receipt for unreserve.lua}.
-- uses: rate

local interval, now, earlier = tonumber(ARGV[1]), server_time(), {}
-- A start that lies further ahead was reserved before the server's clock stepped back.
local LATEST_POSSIBLE = now + 5 * SECOND
local first = now + ARGV[3]
for offset = 0, #KEYS - 1, QUEUE_KEYS do
  local q = queue_at(offset)
  pcall(ignore_maxmemory, q)
  earlier[offset] = string.match(read_rate(q), '^[^/]*')
  local time, its_interval = string.match(earlier[offset], '^(%d+)%.?(%d*)')
  local last = time and time - (tonumber(its_interval) or interval)
  if last and last <= LATEST_POSSIBLE then first = math.max(first, last + interval) end
end
local count = math.max(0, math.min(tonumber(ARGV[2]), math.floor((now + ARGV[4] - first) / interval) + 1))
local receipt = first + count * interval
for offset = 0, count > 0 and #KEYS - 1 or -1, QUEUE_KEYS do
  write_rate(queue_at(offset), digits(receipt) .. '.' .. ARGV[1] .. '/' .. earlier[offset])
end
return {count, first - now, receipt}
