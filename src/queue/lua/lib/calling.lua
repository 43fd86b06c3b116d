-- What a caller's own scripts share, and what a purge needs of them. See tickets.lua.

-- Lists the caller as alive, and keeps its keys from expiring.
local function keep_caller(q, caller)
  local now = server_time()
  call('ZADD', q.callers, digits(now), caller.id)
  for _, key in ipairs({q.callers, q.tickets, q.retried, caller.answers, caller.account}) do
    call('EXPIRE', key, CALLER_KEPT_SECONDS)
  end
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

-- If the list is empty, a free ticket is stale unless its task waits for a retry. This then deletes
-- the caller's stale tickets, or everyone's if the caller has no id. Returns the numbers of the caller's
-- tasks that can still be answered, or nothing if that cannot be told now.
local function sweep_tickets(q, caller)
  local MOST_EXAMINED = 20000
  local numbers = call('LLEN', q.list) + call('LLEN', q.inbox) == 0 and running_numbers(q, caller)
  if not numbers then return end
  local first_retry, living = first_retry_time(q), {}
  if not first_retry then call('ZREMRANGEBYLEX', q.tickets, '[0', '+') end
  if call('ZLEXCOUNT', q.tickets, '[0', '+') > MOST_EXAMINED then return end
  for _, ticket in ipairs(call('ZRANGE', q.tickets, '[0', '+', 'BYLEX')) do
    if not caller.id or string.find(ticket, ':' .. caller.id .. ':', 41, true) then
      if may_await_retry(q, ticket, first_retry) then
        numbers[tonumber(string.match(ticket, '%d+$'))] = true
      else
        call('ZREM', q.tickets, ticket)
      end
    end
  end
  for number in pairs(numbers) do living[#living + 1] = number end
  table.sort(living)
  return living
end
