-- What a caller's own scripts share. See tickets.lua.

-- Lists the caller as alive, and keeps its keys from expiring.
local function keep_caller(q, caller)
  local now = server_time()
  call('ZADD', q.callers, digits(now), caller.id)
  for _, key in ipairs({q.callers, q.tickets, caller.answers, caller.account}) do call('EXPIRE', key, CALLER_KEPT_SECONDS) end
  call('ZREMRANGEBYSCORE', q.callers, '-inf', digits(now - CALLER_KEPT_SECONDS * SECOND))
end

-- Returns the numbers of the caller's tickets that are bound to holds, as a set. Returns nothing
-- while a purge or a requeue has waiting tasks outside the list.
local function running_numbers(q, caller)
  local numbers = {}
  for _, hold in ipairs(call('ZRANGE', q.leases, '0', '-1')) do
    local use = select(2, read_hold_name(hold))
    if use == 'aside' or use == 'move' then return end
    for _, id, number in bound_tickets(q, hold) do
      if id == caller.id then numbers[tonumber(number)] = true end
    end
  end
  return numbers
end

-- Returns the digests of the tasks that wait for a retry, as a set, or nothing if they are too many.
local function retried_digests(q)
  local MOST_EXAMINED = 1000
  local digests, count = {}, call('ZCARD', q.retries)
  local records = count <= MOST_EXAMINED and read_records(q.retries, 0, count, 16) or {}
  for _, record in ipairs(records) do digests[redis.sha1hex((read_record(record, q.retries)))] = true end
  return #records == count and digests or nil
end

-- If the list is empty, a free ticket is stale unless its task waits for a retry. This then deletes
-- the stale tickets of every caller, and returns the numbers that this caller can still get answers for.
local function sweep_tickets(q, caller)
  if call('LLEN', q.list) + call('LLEN', q.inbox) > 0 then return end
  local numbers, free, kept, living = running_numbers(q, caller), call('ZLEXCOUNT', q.tickets, '[0', '+'), {}, {}
  local digests = numbers and (free == 0 and {} or retried_digests(q))
  if not digests then return end
  for digest in pairs(digests) do
    for _, ticket in ipairs(call('ZRANGE', q.tickets, '[' .. digest, '(' .. digest .. ';', 'BYLEX')) do
      local id, number = string.match(ticket, ':(.*):(%d+)')
      kept[#kept + 1] = ticket
      if id == caller.id then numbers[tonumber(number)] = true end
    end
  end
  if #kept < free then
    call('ZREMRANGEBYLEX', q.tickets, '[0', '+')
    add_tickets(q, kept)
  end
  for number in pairs(numbers) do living[#living + 1] = number end
  table.sort(living)
  return living
end
