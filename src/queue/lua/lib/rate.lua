-- A queue's rate key holds the time of the next start and, after a point, the time between starts.

-- A start that lies more than two intervals ahead was set before the server's clock stepped back.
local function next_start(q, now)
  local time, interval = string.match(call('GET', q.rate) or '', '^(%d+)%.?(%d*)')
  if not time or (interval ~= '' and time - now > 2 * interval + SECOND) then return now end
  return math.max(tonumber(time), now)
end

local function count_start(q, now, interval)
  local time = next_start(q, now) + interval
  call('SET', q.rate, digits(time) .. '.' .. digits(interval), 'PX', digits(math.ceil((time - now) / 1000) + 1))
end
