-- A caller leaves a ticket, "DIGEST:CALLER:NUMBER", for each of its tasks. A ticket is free while a
-- task with those bytes waits, bound to a hold while it runs, and gone once it has been answered.
-- Identical tasks are interchangeable, so there are never more free tickets than such tasks waiting,
-- unless something has taken one without answering.

-- A caller that has been silent for this long gets no output, but still gets its outcomes.
local CALLER_SILENCE = 30 * SECOND
-- After this long, it is forgotten.
local CALLER_KEPT_SECONDS = '3600'

local function ticket_for(task, caller, number)
  return string.format('%s:%s:%012d', redis.sha1hex(task), caller, number)
end

-- Returns when the caller was last heard of, or nothing if it has left.
local function heard_at(q, caller)
  return tonumber(call('ZSCORE', q.callers, caller))
end

local function add_tickets(q, tickets)
  local members = {}
  for i = 1, #tickets do members[2 * i - 1], members[2 * i] = '0', tickets[i] end
  call_with_all('ZADD', q.tickets, members)
  call('EXPIRE', q.tickets, CALLER_KEPT_SECONDS)
end

-- Returns the oldest free ticket for these bytes. A silent caller may be dead, so others go first.
local function oldest_ticket(q, task, now, heard)
  local MOST_PASSED_OVER = 16
  local digest, of_silent_caller, passed = redis.sha1hex(task), nil, 0
  local from = digest
  while passed < MOST_PASSED_OVER do
    local ticket = call('ZRANGE', q.tickets, '[' .. from, '(' .. digest .. ';', 'BYLEX', 'LIMIT', '0', '1')[1]
    if not ticket then break end
    local caller = string.match(ticket, ':(.*):') or ''
    heard[caller] = heard[caller] or heard_at(q, caller)
    if not heard[caller] then
      call('ZREM', q.tickets, ticket)
    elseif heard[caller] > now - CALLER_SILENCE then
      return ticket
    else
      of_silent_caller, passed = of_silent_caller or ticket, passed + 1
    end
    from = digest .. ':' .. caller .. ';'
  end
  return of_silent_caller
end

-- Binds a ticket to each of a hold's tasks that has one. Returns them as "POSITION:CALLER:NUMBER ...".
local function bind_tickets(q, hold, tasks, now)
  local bound, heard = {}, {}
  for i = 1, #tasks do
    local ticket = oldest_ticket(q, tasks[i], now, heard)
    if ticket then
      call('ZREM', q.tickets, ticket)
      bound[#bound + 1] = (i - 1) .. string.sub(ticket, 41)
    end
  end
  local note = table.concat(bound, ' ')
  if #bound > 0 then call('HSET', q.notes, hold .. ':tickets', note) end
  return note
end

-- Iterates over the position, the caller and the number of each ticket that is bound to the hold.
local function bound_tickets(q, hold)
  return string.gmatch(call('HGET', q.notes, hold .. ':tickets') or '', '(%d+):([^: ]+):(%d+)')
end

-- Frees the tickets of the hold's tasks that will run again. task_at(position) returns such a task.
local function free_tickets(q, hold, task_at)
  local tickets = {}
  for position, caller, number in bound_tickets(q, hold) do
    local task = task_at(tonumber(position))
    if task and heard_at(q, caller) then tickets[#tickets + 1] = ticket_for(task, caller, number) end
  end
  if #tickets > 0 then add_tickets(q, tickets) end
  return tickets
end

local function first_retry_time(q)
  return tonumber(call('ZRANGE', q.retries, '0', '0', 'WITHSCORES')[2])
end

-- A free ticket's task may be among the retries, where it cannot be looked up. So `retried` has the
-- digests of such tasks, each with the time by which its last retry is due.
local function note_retried(q, tickets, due)
  call('ZREMRANGEBYSCORE', q.retried, '-inf', '(' .. digits(first_retry_time(q) or 0))
  for _, ticket in ipairs(tickets) do
    local digest = string.sub(ticket, 1, 40)
    call('ZADD', q.retried, digits(math.max(due, tonumber(call('ZSCORE', q.retried, digest)) or 0)), digest)
  end
  call('EXPIRE', q.retried, CALLER_KEPT_SECONDS)
end

local function may_await_retry(q, ticket, first_retry)
  return first_retry and (tonumber(call('ZSCORE', q.retried, string.sub(ticket, 1, 40))) or -1) >= first_retry
end

-- These waiting tasks have left the queue for good, so their tickets must not go to later twins.
local function drop_tickets(q, tasks)
  local heard, now = {}, server_time()
  for i = 1, call('EXISTS', q.tickets) == 1 and #tasks or 0 do
    local ticket = oldest_ticket(q, tasks[i], now, heard)
    if ticket then call('ZREM', q.tickets, ticket) end
  end
end

-- Whoever recovers a hold has not declared its callers' keys. So the answer for a task that fails
-- then is left among the tickets, as "!CALLER:FRAME". failure_at(position) returns attempts and a reason.
local function leave_answers(q, hold, consumer, failure_at)
  for position, caller, number in bound_tickets(q, hold) do
    local attempts, reason = failure_at(tonumber(position))
    if attempts and heard_at(q, caller) then
      add_tickets(q, {string.format('!%s:failed %d 0 sent 0 %d %s %d\n%s', caller, number, attempts, consumer, #reason, reason)})
    end
  end
end

-- A caller's keys, which follow KEYS[offset].
local function caller_at(offset, id)
  return {id = id, answers = KEYS[offset + 1], account = KEYS[offset + 2]}
end

-- Each entry starts with the bytes that the caller has been sent so far, which identifies it.
local function send_entry(caller, frames)
  local total = call('HINCRBY', caller.account, 'sent', digits(#frames))
  call('EXPIRE', caller.account, CALLER_KEPT_SECONDS)
  call('RPUSH', caller.answers, digits(total) .. '\n' .. frames)
  call('EXPIRE', caller.answers, CALLER_KEPT_SECONDS)
end
