-- Finishes the holds that are done, and then moves tasks into new holds, for all of a consumer's
-- free jobs at once. On its way it returns tasks from each inbox, releases delayed tasks that are
-- due, and marks expired leases. A claim that wants no hold is called a look.
-- KEYS: for each queue, its keys, the holds that it may fill, and the holds to finish. Under a limit
--       on holds, then the leases and the notes of each queue that counts.
-- ARGV: holds wanted; the most tasks in each; the most tasks in all; the lease; the rules; and for each
--       queue, how many holds it may fill, how many to finish, 1 if those are batches, and the
--       milliseconds that they took.
-- The rules are these words:
--   'priority' to serve a queue only once those before it are empty, or 'shares';
--   what to do with due retries: take them 'first', 'never', or 'release' them to the list;
--   how many suspects to take: 'any', 'one' or 'none' (see lib/taking.lua);
--   how long the caller needs to recover a hold, or 0 if it must not touch expired leases;
--   what to say of the leases of a queue that gives nothing: 'none', 'expired' or 'all';
--   under a limit on holds, that limit and how many queues count.
-- Returns a report for each queue, and under a limit then the free places. A report is:
--   0 if it was not looked at, or 1 if it has no keys;
--   {'error', text, 1 if it may have filled holds};
--   {'open', 'paused', 'locked' or 'held_up'; tasks waiting, without retries; the time until a lease
--    ends or -1; the filled holds; and perhaps the details}.
-- A filled hold is its one task, or as fill_hold returns it. The details are {retries that are due,
-- the time until the next record is due or -1, 1 if a retry is pending, 1 if a lease has expired,
-- holds to recover, their lease, all holds and their leases}.

-- uses: finish singly

local BEFORE_QUEUES = 5

local function has_other_keys(q)
  return call('EXISTS', q.inbox, q.retries, q.delayed, q.paused, q.history, q.notes, q.followed, q.tickets) > 0
end

local function first_lease(q)
  return tonumber(call('ZRANGE', q.leases, '0', '0', 'WITHSCORES')[2])
end

-- Most claims are for single tasks from one queue that needs nothing else, and this short cut makes
-- them cheaper. It returns nothing if the claim is not of that kind.
local function claim_plainly()
  local q, offered = queue_at(0), tonumber(ARGV[1])
  if has_other_keys(q) then return end
  if #KEYS > QUEUE_KEYS + offered then finish(q, QUEUE_KEYS + offered + 1, #KEYS, false, ARGV[9]) else ignore_maxmemory(q) end
  local now, length, lease_end = server_time(), call('LLEN', q.list), first_lease(q)
  if length == 0 or (lease_end and lease_end <= now) then return end
  local tasks = take_singly(q, QUEUE_KEYS, offered < length and offered or length, now + ARGV[4], MOST_BYTES)
  count_departures(q, #tasks, length - #tasks)
  return {'open', length - #tasks, lease_end and lease_end + 1 - now or -1, tasks}
end

local is_for_single_tasks = #ARGV == BEFORE_QUEUES + 4 and ARGV[2] == '1' and ARGV[8] == '0'
if is_for_single_tasks and ARGV[1] ~= '0' and ARGV[1] == ARGV[6] and #KEYS == QUEUE_KEYS + ARGV[6] + ARGV[7] then
  local is_well, report = pcall(claim_plainly)
  if report then return {is_well and report or {'error', error_text(report), 1}} end
end

-- Defining a function takes the server time, so those that few claims need are defined on demand.
local function load_libraries()
  -- uses: sizes lists leases records arrivals moves schedule tickets holds upkeep taking places
  return {forget_hold = forget_hold, before_taking = before_taking, take_batches = take_batches, after_taking = after_taking,
          free_places = free_places, announce_place = announce_place}
end

local libraries
local order, retries, suspects, recovery_time, lease_rule, most_holds, counted =
  string.match(ARGV[5], '(%S+) (%S+) (%S+) (%d+) (%S+) ?(%d*) ?(%d*)')
local claim = {
  holds = tonumber(ARGV[1]), batch = tonumber(ARGV[2]), tasks = tonumber(ARGV[3]), lease = tonumber(ARGV[4]),
  retries = retries, suspects = suspects, recovery_time = tonumber(recovery_time), leases = lease_rule,
  now = server_time(), bytes = 0, singly = 0}

local function slowly()
  libraries = libraries or load_libraries()
  return libraries
end

local function finish_holds(q, first, last, has_batches, milliseconds)
  finish(q, first, last, has_batches, milliseconds)
  q.has_other_keys = has_other_keys(q)
  q.freed = q.has_other_keys and last - first + 1
  for i = first, q.has_other_keys and last or 0 do slowly().forget_hold(q, KEYS[i]) end
end

local function take(q)
  local length = q.length
  q.has_holds = 1
  if claim.batch == 1 and q.due_retries == 0 and not q.has_history and not q.has_tickets then
    local count = math.min(claim.holds, q.offered, length)
    local tasks, bytes = take_singly(q, q.before_holds, count, claim.now + claim.lease, MOST_BYTES - claim.bytes)
    q.taken, q.length, claim.tasks, claim.bytes = tasks, length - #tasks, claim.tasks - #tasks, claim.bytes + bytes
  else
    slowly().take_batches(q, claim)
  end
  claim.holds = (claim.tasks == 0 or claim.bytes >= MOST_BYTES) and 0 or claim.holds - #q.taken
  if q.length < length then count_departures(q, length - q.length, q.length) end
end

-- Returns the queue's report, and true if it still has tasks that this consumer could take.
local function visit(q, is_last)
  if q.has_other_keys == nil then
    if not is_last and call('EXISTS', q.list, q.leases, q.inbox, q.retries, q.delayed, q.paused, q.history) == 0 then return 1 end
    q.has_other_keys = has_other_keys(q)
  end
  q.state, q.taken, q.due_retries = 'open', {}, 0
  q.first_lease = first_lease(q)
  q.length = not q.has_other_keys and call('LLEN', q.list)
  local gives_task = q.length and q.length > 0 and claim.holds > 0 and q.offered > 0
  local is_plain = q.length and (not q.first_lease or (q.first_lease > claim.now and gives_task))
  if not is_plain then
    slowly().before_taking(q, claim)
    q.length = call('LLEN', q.list)
  end
  -- Recovered tasks go first, so nothing is taken until the caller has put them back.
  local outside = is_plain and 0 or #q.abandoned + q.unreleased
  local may_take = q.state == 'open' and (is_plain or #q.abandoned == 0)
  if may_take and claim.holds > 0 and q.offered > 0 and q.length + q.due_retries > 0 then take(q) end
  local details = not is_plain and slowly().after_taking(q, claim) or nil
  local lease_in = q.first_lease and claim.recovery_time > 0 and math.max(0, q.first_lease + 1 - claim.now) or -1
  local left = q.length + outside + (claim.retries == 'first' and q.due_retries or 0)
  return {q.state, q.length + outside, lease_in, q.taken, details}, q.state == 'open' and left > 0
end

-- Damage under one queue's keys must not stop the others, so each is dealt with in a pcall.
local queues, reports, offset, has_written = {}, {}, 0, false
for n = 1, (#ARGV - BEFORE_QUEUES) / 4 do
  local offered, done, has_batches, milliseconds = unpack(ARGV, BEFORE_QUEUES + 4 * n - 3, BEFORE_QUEUES + 4 * n)
  local q = queue_at(offset)
  q.offered, q.before_holds, done = tonumber(offered), offset + QUEUE_KEYS, tonumber(done)
  offset, queues[n], reports[n] = q.before_holds + q.offered + done, q, 0
  if done > 0 then
    local is_well, raised = pcall(finish_holds, q, offset - done + 1, offset, has_batches == '1', milliseconds)
    has_written = has_written or is_well
    if not is_well then reports[n] = {'error', error_text(raised), 0} end
  end
end
most_holds = tonumber(most_holds)
if most_holds then claim.holds = math.min(claim.holds, slowly().free_places(most_holds, counted)) end
local stops_early = order == 'priority' and claim.holds > 0
for n, q in ipairs(queues) do
  if reports[n] == 0 then
    local is_well, report, has_more = true, nil, false
    if not has_written then is_well, report = pcall(ignore_maxmemory, q) end
    has_written = is_well or has_written
    if is_well then is_well, report, has_more = pcall(visit, q, n == #queues) end
    reports[n] = is_well and report or {'error', error_text(report), q.has_holds or 0}
    -- A lease whose hold was never filled would count as a running task.
    for i = q.before_holds + 1, not is_well and q.has_holds and q.before_holds + q.offered or 0 do
      if call('EXISTS', KEYS[i]) == 0 then redis.pcall('ZREM', q.leases, KEYS[i]) end
    end
    if stops_early and (has_more or claim.holds == 0) then break end
  end
end
-- A place that this call has filled again is no news.
for _, q in ipairs(queues) do
  if q.freed and q.freed > #(q.taken or {}) then pcall(slowly().announce_place, q) end
end
reports[#queues + 1] = most_holds and slowly().free_places(most_holds, counted, true)
return reports
