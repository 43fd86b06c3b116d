-- Taking tasks that have had no attempt, one for each hold.

-- Fills up to `count` holds, which follow KEYS[before]. Returns the tasks, and their bytes.
local function take_singly(q, before, count, lease_end, most_bytes)
  local tasks, bytes, expiry = {}, 0, digits(lease_end)
  local leases = {expiry, KEYS[before + 1]}
  for i = 2, count do leases[2 * i - 1], leases[2 * i] = expiry, KEYS[before + i] end
  call('ZADD', q.leases, unpack(leases))
  for i = 1, count do
    local task = call('LMOVE', q.list, leases[2 * i], 'RIGHT', 'RIGHT')
    tasks[i], bytes = task, bytes + #task
    if bytes >= most_bytes and i < count then
      call('ZREM', q.leases, unpack(KEYS, before + i + 1, before + count))
      break
    end
  end
  return tasks, bytes
end

-- Keeps the count in the arrivals true; see arrivals.lua.
local function count_departures(q, taken, left)
  if left == 0 then return call('DEL', q.arrivals) end
  call('ZADD', q.arrivals, 'XX', 'INCR', digits(taken), 'waiting')
end
