-- Keeps track of when the waiting tasks arrived. Tasks carry no time, but they leave in order, so
-- it is enough to number the arrivals. The member "TIME:FINGERPRINT" with score N is a mark: the
-- arrivals up to number N, after those of the mark before, came within a second of TIME. The member
-- "waiting" has, as a negative score, how many tasks would be waiting if only tq used the queue.

-- Arrivals are numbered from here, so that every mark sorts after "waiting".
local FIRST_ARRIVAL = 1000000000000
local LARGEST_FINGERPRINTED, LARGEST_READ_AFTER_PUSH = 1048576, 16384

-- A task is looked for by its fingerprint at no more than this many places in a row.
local MOST_COMPARED = 500

-- A plain push is reported by the next command, and another client may count its tasks in between.
-- So for this long, the members "unreported" and "unreported_at" keep, as negative scores, how many
-- tasks were counted that no push had reported, and when.
local REPORT_WINDOW = 10 * SECOND

-- Identifies the task at this index of a list. A very large one gets ''.
local function fingerprint(list, index)
  local task = call('LINDEX', list, digits(index))
  if not task or #task > LARGEST_FINGERPRINTED then return '' end
  return string.sub(redis.sha1hex(#task .. string.sub(task, 1, 512) .. string.sub(task, -512)), 1, 12)
end

-- Returns the number of the last counted arrival, and its mark's member, time and fingerprint.
local function last_mark(q)
  local last = call('ZRANGE', q.arrivals, '-1', '-1', 'WITHSCORES')
  local time, newest = string.match(last[1] or '', '^(%d+):(%x*)$')
  if not time then return FIRST_ARRIVAL end
  return tonumber(last[2]), last[1], tonumber(time), newest
end

local function recently_unreported(q)
  local time = call('ZSCORE', q.arrivals, 'unreported_at')
  if not time then return 0 end
  if math.abs(server_time() + time) < REPORT_WINDOW then return -call('ZSCORE', q.arrivals, 'unreported') end
  call('ZREM', q.arrivals, 'unreported', 'unreported_at')
  return 0
end

-- Of `length` waiting tasks, returns how many have come since the last mark: at the back, and at the
-- head. `pushed` have been reported at the back, of which up to `unreported` are counted already. If
-- other clients both push and pop, the length hides that, so the task that was newest is looked for.
-- In doubt, all the tasks count as new.
local function uncounted_arrivals(q, length, pushed, unreported, newest)
  if not newest then return length, 0 end
  local growth = math.max(0, length + (tonumber(call('ZSCORE', q.arrivals, 'waiting')) or 0))
  local fewest, likely = math.max(growth, pushed - unreported), math.max(growth, pushed)
  if likely >= length then return likely, 0 end
  if newest == '' then return fewest, 0 end
  local function find(first, last)
    for index = first, math.min(last, first + MOST_COMPARED) do
      if fingerprint(q.list, index) == newest then return index end
    end
  end
  local back = find(fewest, fewest) or find(likely, likely) or find(growth, growth)
               or find(likely + 1, length - 1) or find(pushed, likely - 1) or length
  return back, math.max(0, growth - back)
end

-- Call this after adding `back` tasks at the back and `front` at the head, or with none to count
-- what other clients have added. `size` is that of the last task added, if it is known.
local function count_arrivals(q, back, front, size)
  -- Reading large tasks back would take longer than pushing them.
  local is_large = (size or 0) > LARGEST_READ_AFTER_PUSH
  local length = call('LLEN', q.list) + call('LLEN', q.inbox)
  local is_locked = call('HGET', q.notes, 'lock')
  if length == 0 and not is_locked then return call('DEL', q.arrivals) end
  local count, mark, time, newest = last_mark(q)
  local unreported = recently_unreported(q)
  local arrived = math.max(0, back - unreported)
  if not mark and not is_locked then
    arrived, front = length, 0
  elseif not is_locked then
    -- Marks of tasks that have left go first, or the tasks at the head would seem to be those.
    if length <= front then front = 0 end
    local also_front
    arrived, also_front = uncounted_arrivals(q, length - front, back, unreported, is_large and '' or newest)
    front = front + also_front
    call('ZREMRANGEBYSCORE', q.arrivals, digits(FIRST_ARRIVAL), digits(count + arrived - length + front))
  end
  if arrived > 0 then
    local now = server_time()
    if mark and now >= time and now < time + SECOND then call('ZREM', q.arrivals, mark) else time = now end
    call('ZADD', q.arrivals, digits(count + arrived), digits(time) .. ':' .. (is_large and '' or fingerprint(q.list, 0)))
  end
  if arrived > back then
    call('ZADD', q.arrivals, digits(back - arrived - unreported), 'unreported', digits(-server_time()), 'unreported_at')
  elseif arrived < back and unreported > 0 then
    call('ZADD', q.arrivals, digits(math.min(0, back - arrived - unreported)), 'unreported')
  end
  -- While the queue is locked, some of its tasks are outside the list.
  if is_locked then
    call('ZADD', q.arrivals, 'INCR', digits(-arrived - front), 'waiting')
  else
    call('ZADD', q.arrivals, digits(-length), 'waiting')
  end
  call('EXPIRE', q.arrivals, WEEK_IN_SECONDS)
end

-- Renumbers the arrivals after tasks have gone from these distances from the newest one, the longest
-- first. The task that is now the newest is at `index` in `list`. If this affects too many marks,
-- some are dropped evenly, and their tasks seem a little younger.
local function forget_arrivals(q, distances, list, index)
  local MOST_MARKS = 2000
  local count, mark, time = last_mark(q)
  if not mark then return end
  call('ZADD', q.arrivals, 'XX', 'INCR', digits(#distances), 'waiting')
  local first = digits(count - distances[1])
  local affected = call('ZCOUNT', q.arrivals, first, '+inf')
  local renumbered, gone = {}, #distances
  for rank = 1, affected, math.ceil(affected / MOST_MARKS) do
    local member, score = unpack(call('ZRANGE', q.arrivals, digits(-rank), digits(-rank), 'WITHSCORES'))
    while count - distances[gone] > tonumber(score) do gone = gone - 1 end
    if rank == 1 and distances[#distances] == 0 then
      member = digits(time) .. ':' .. fingerprint(list, index)
    end
    renumbered[#renumbered + 1] = digits(score - gone)
    renumbered[#renumbered + 1] = member
  end
  call('ZREMRANGEBYSCORE', q.arrivals, first, '+inf')
  call_with_all('ZADD', q.arrivals, renumbered)
end
