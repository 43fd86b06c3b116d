-- One bounded step of a walk over a part of a queue, oldest first: reads, drops, moves or holds
-- the tasks that contain a text. The rest stay where they are.
-- KEYS: the queue's, the target queue's, a hold.
-- ARGV: part, action, text, most to look at, most to match, 1 to stop at what is not yet due,
--       lease, and the cursor: items passed, the last of them, items then ahead.
-- Returns {items looked at, matched, the cursor's three values, the matches if reading}.

local q, target, hold = queue_at(1), queue_at(QUEUE_KEYS + 1), KEYS[2 * QUEUE_KEYS + 1]
local key, action, text = q[ARGV[1]], ARGV[2], ARGV[3]
local window, limit, due_only, lease = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6] == '1', ARGV[7]
local passed, anchor, ahead = tonumber(ARGV[8]), ARGV[9], tonumber(ARGV[10])
local is_list, now = key == q.list or key == q.inbox, server_time()

if action ~= 'read' then ignore_maxmemory(q) end
if action ~= 'read' and is_list then restore_inbox(q) end
local length = call(is_list and 'LLEN' or 'ZCARD', key)

-- Others push and pop between steps, so the place is found again by its content.
local function find_place()
  if passed == 0 then return 0 end
  if not is_list then return (call('ZRANK', key, anchor) or -1) + 1 end
  local expected = math.max(0, math.min(passed, length - ahead))
  if expected > 0 and call('LINDEX', key, -expected) == anchor then return expected end
  local place = 0
  for _, index in ipairs(call('LPOS', key, anchor, 'RANK', -1, 'COUNT', 0, 'MAXLEN', passed + 20000)) do
    if place > 0 and length - index > expected then break end
    place = length - index
  end
  return place
end
passed = find_place()

local items, bytes = {}, 0
in_steps(window, function(done, size)
  local first = passed + done
  local step = is_list and from_head(key, first, size) or call('ZRANGE', key, first, first + size - 1)
  for i = 1, #step do items[done + i], bytes = step[i], bytes + #step[i] end
  return step
end)

-- Each removal from inside a list walks the list's 8 KiB nodes from the nearer end.
local depth = math.min(passed + #items, length - passed)
if action ~= 'read' and is_list and text ~= '' and #items > 0 then
  limit = math.min(limit, math.ceil(2000000 / (400 + depth * math.min(1, bytes / #items / 8192))))
end

local looked_at, kept, matches, tasks, places = 0, 0, {}, {}, {}
for i, item in ipairs(items) do
  local task, _, time = item, nil, 0
  if not is_list then task, _, _, time = read_record(item) end
  if due_only and time > now then length = passed + looked_at end
  if #matches == limit or passed + looked_at == length then break end
  looked_at = i
  local is_match = string.find(task, text, 1, true)
  if is_match then
    local n = #matches + 1
    matches[n], tasks[n], places[n] = item, task, -passed - i
  end
  if action == 'read' or not is_match then kept, anchor = kept + 1, item end
end

local function remove_from_list()
  if call('EXISTS', q.history) == 1 then
    for i = 1, #tasks do recall(q, tasks[i]) end
  end
  if passed + kept == 0 then return call('LTRIM', key, 0, -#tasks - 1) end
  -- The hold's name is unique, so it can mark the places to close up.
  for i = 1, #places do call('LSET', key, places[i], hold) end
  call('LREM', key, passed < length / 2 and -#places or #places, hold)
end

if action == 'hold' and (#tasks > 0 or call('EXISTS', hold) == 1) then
  call('ZADD', q.leases, now + lease, hold)
  call_with_all('RPUSH', hold, tasks)
end
if action == 'move' then make_waiting(target, 'LPUSH', tasks) end
if action ~= 'read' and #tasks > 0 then
  if is_list then remove_from_list() else call_with_all('ZREM', key, matches) end
end
return {looked_at, #matches, passed + kept, anchor, length - passed - looked_at, action == 'read' and matches or {}}
