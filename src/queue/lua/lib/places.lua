-- The places under `watch --max-running`, each of which is taken by one hold of any consumer.

-- Returns how many places are free in the queues whose leases and notes are the last keys. If none
-- is, it asks to be told when a hold ends. A queue whose leases are damaged has no holds.
local function free_places(most, queues, asks)
  local free, in_use = most, {}
  for i = #KEYS - 2 * queues + 1, #KEYS, 2 do
    local is_well, holds = pcall(call, 'ZCOUNT', KEYS[i], '-inf', '+inf')
    if not is_well and not string.find(error_text(holds), 'WRONGTYPE') then error(holds, 0) end
    if is_well and holds > 0 then free, in_use[#in_use + 1] = free - holds, KEYS[i + 1] end
  end
  for i = 1, asks and free <= 0 and #in_use or 0 do redis.pcall('HSET', in_use[i], 'crowded', '1') end
  return math.max(0, free)
end
