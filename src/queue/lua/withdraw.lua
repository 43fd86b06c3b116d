-- Takes a caller's tasks that have not started out of the list, with their tickets. After this, no
-- push of the caller is accepted. It may be repeated.
-- KEYS: the queue's keys, and the caller's. ARGV: the caller; the tasks' numbers, highest first; the tasks, packed.
-- Returns {how many tasks the caller has pushed in all, a letter for each of the first so many tasks}. The
-- letter is w if it was withdrawn, s if it has started, and g if it is gone, answered or was never pushed.
-- There are no letters while a purge or a requeue has tasks outside the list.
-- uses: sizes lists leases records arrivals moves tickets calling

local q, caller = queue_at(0), caller_at(QUEUE_KEYS, ARGV[1])
local pushed, first = tonumber(call('HGET', caller.account, 'pushed')) or 0, string.match(ARGV[2], '%d+')
-- LPOS compares about 100 tasks a microsecond, and reading one in Lua costs as much as 30 of those.
local MOST_COMPARISONS, COST_OF_READING = 3000000, 30
ignore_maxmemory(q)

local last_first, last_letters = string.match(call('HGET', caller.account, 'withdrawn') or '', '^(%d+):(.+)')
if last_first and tonumber(last_first) <= tonumber(first) then return {pushed, last_letters} end
call('HSET', caller.account, 'withdrawn', '')
keep_caller(q, caller)
local running = running_numbers(q, caller)
if not running then return {pushed, ''} end

-- Each LREM would search the list again, so the tasks are overwritten with a marker that one LREM removes.
local marker = 'withdrawn by ' .. caller.id
restore_inbox(q)
-- These change nothing. A user who lacks one of them must be refused before a marker is written.
call('LREM', q.inbox, '1', marker)
call('LPOS', q.inbox, marker)
pcall(count_arrivals, q, 0, 0)
local length, first_retry, compared, last_place = call('LLEN', q.list), first_retry_time(q), 0, -1

-- A caller's tasks mostly lie close together, and LPOS can start only at the list's end.
local function find(task)
  local start, read, bytes = last_place + 1, 0, 0
  repeat
    local near = call('LRANGE', q.list, digits(start + read), digits(start + read + math.min(read, 63)))
    compared = compared + COST_OF_READING * #near
    for i = 1, #near do
      if near[i] == task then return start + read + i - 1 end
      bytes = bytes + #near[i]
    end
    read = read + #near
  until #near == 0 or COST_OF_READING * read > start or bytes > MOST_BYTES
  local place = call('LPOS', q.list, task)
  compared = compared + (place or length)
  return place
end

local tasks, letters, removed, places = unpack_tasks(ARGV[3], ARGV[4], math.huge), {}, {}, {}
for number in string.gmatch(ARGV[2], '%d+') do
  local task = tasks[#letters + 1]
  local ticket = ticket_for(task, caller.id, number)
  local is_free = call('ZSCORE', q.tickets, ticket)
  local place = is_free and find(task)
  if place then
    call('LSET', q.list, digits(place), marker)
    call('ZREM', q.tickets, ticket)
    removed[#removed + 1], places[#places + 1], last_place = task, place, place
  end
  local has_started = running[tonumber(number)] or (is_free and may_await_retry(q, ticket, first_retry))
  letters[#letters + 1] = place and 'w' or has_started and 's' or 'g'
  if compared > MOST_COMPARISONS then break end
end
if #places > 0 then call('LREM', q.list, digits(#places), marker) end
call('HSET', caller.account, 'withdrawn', first .. ':' .. table.concat(letters))

if #places > 0 then
  table.sort(places, function(left, right) return left > right end)
  pcall(forget_histories, q, removed)
  pcall(forget_arrivals, q, places, q.list, 0)
  pcall(count_arrivals, q, 0, 0)
  -- This tells a `peek` under way that places in the list have changed.
  pcall(add_to_counter, q, 'rearranged', '1')
end
return {pushed, table.concat(letters)}
