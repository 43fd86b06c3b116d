-- What a claim does for a queue besides taking tasks. `claim` has the rules from claim.lua.

local MOST_RELEASED = 2000
local MOST_LEASES = '1000'
-- A dead consumer's marked leases end moments apart. Recovering them together keeps their order.
local RECOVERY_MARGIN = 50000
-- If the next task is due sooner than this, a message about it would cost more than it saves.
local LEAST_ANNOUNCED = 5000
-- Keys expire by the millisecond, so a pause is certainly over this long after its end.
local EXPIRY_PRECISION = 2000

-- Marks the leases that have expired. A marked one that has expired again is handed to this caller,
-- by extending it once more, so that only one consumer of a fleet spends time on it.
local function check_leases(q, claim)
  local now = claim.now
  local leases = call('ZRANGEBYSCORE', q.leases, '-inf', digits(now + SECOND_CHANCE / 2), 'WITHSCORES',
                      'LIMIT', '0', MOST_LEASES)
  q.handed_until = digits(now + claim.recovery_time) .. '.5'
  for i = 1, #leases, 2 do
    local hold, score = leases[i], tonumber(leases[i + 1])
    local second_chance = math.min(SECOND_CHANCE, select(4, read_hold_name(hold)) or claim.lease)
    if is_marked(score) and score <= now + RECOVERY_MARGIN then
      q.abandoned[#q.abandoned + 1] = hold
      call('ZADD', q.leases, q.handed_until, hold)
    elseif not is_marked(score) and score <= now + second_chance / 2 then
      -- The dead consumer's later claims expire a moment later, and must be recovered with this one.
      call('ZADD', q.leases, digits(now + second_chance) .. '.5', hold)
    end
  end
  q.first_lease = first_lease(q)
end

-- Moves some of `due` records to the list, and returns how many are left.
local function release(q, key, way, due)
  local records, tasks, failures, deaths = read_records(key, 0, math.min(due, MOST_RELEASED), 16), {}, {}, {}
  if #records == 0 then return 0 end
  if way == 'front' then records = reversed(records) end
  -- All are read before the first write, so that a damaged one changes nothing.
  for i = 1, #records do tasks[i], failures[i], deaths[i] = read_record(records[i], key) end
  enter_list(q, way, tasks, key == q.retries and function(i) return failures[i], deaths[i] end)
  call('ZREMRANGEBYRANK', key, '0', digits(#records - 1))
  q.has_taken_due = true
  return due - #records
end

local function before_taking(q, claim)
  q.abandoned, q.unreleased = {}, 0
  if q.first_lease and q.first_lease <= claim.now and claim.recovery_time > 0 then check_leases(q, claim) end
  if not q.has_other_keys then return end
  restore_inbox(q)
  if not q.first_lease then
    announce_place(q)
    call('DEL', q.notes)
  end
  -- An older tq ends a hold without freeing its followers.
  for _, hold in ipairs(call('ZRANGE', q.followed, '0', '15')) do
    if not call('ZSCORE', q.leases, hold) then free_followers(q, hold) end
  end
  if call('EXISTS', q.paused) == 1 then q.state = 'paused' end
  if lock_owner(q) then q.state = 'locked' end
  local now = digits(server_time())
  q.unreleased = release(q, q.delayed, 'back', call('ZCOUNT', q.delayed, '-inf', now))
  q.due_retries = call('ZCOUNT', q.retries, '-inf', now)
  if claim.retries == 'release' and q.state ~= 'locked' then
    q.unreleased, q.due_retries = q.unreleased + release(q, q.retries, 'front', q.due_retries), 0
  end
  q.has_history, q.has_tickets, q.due_by = call('EXISTS', q.history) == 1, call('EXISTS', q.tickets) == 1, now
end

-- Returns the time until the next record is due or a pause ends, or -1, and whether any retry is pending.
local function next_due(q)
  local function first_after(key)
    local score = call('ZRANGEBYSCORE', key, '(' .. q.due_by, '(' .. digits(FOLLOWER_SCORE), 'WITHSCORES', 'LIMIT', '0', '1')[2]
    return tonumber(score) or math.huge
  end
  local retry = first_after(q.retries)
  local due_in = q.unreleased > 0 and 0 or math.min(retry, first_after(q.delayed)) - q.due_by
  local resumes = q.state == 'paused' and pause_end(q)
  if resumes then due_in = math.min(due_in, math.max(0, resumes - q.due_by) + EXPIRY_PRECISION) end
  -- The idle consumers that were about to look for what was due need not do so any more.
  if q.has_taken_due and q.due_retries == 0 and due_in >= LEAST_ANNOUNCED then
    publish(q, due_in == math.huge and 'next' or 'next ' .. digits(due_in))
  end
  return due_in == math.huge and -1 or due_in, retry < math.huge or q.due_retries > 0
end

-- Returns the details of the queue's report; see claim.lua.
local function after_taking(q, claim)
  local due_in, has_retry, has_expired, leases = -1, false, #q.abandoned > 0, {}
  if q.has_other_keys then due_in, has_retry = next_due(q) end
  if #q.taken == 0 and q.first_lease then
    q.first_lease = math.min(q.first_lease, shorten_impossible_leases(q, claim.now, claim.lease))
    has_expired = has_expired or (claim.leases ~= 'none' and #expired_holds(q, claim.now, MOST_LEASES) > 0)
    if claim.leases == 'all' and q.length == 0 then leases = call('ZRANGE', q.leases, '0', '-1', 'WITHSCORES') end
  elseif #q.taken == 0 and q.has_history and q.length == 0 then
    -- Any history that is left belongs to tasks that other clients took.
    call('UNLINK', q.history)
  end
  return {q.due_retries, due_in, has_retry and 1 or 0, has_expired and 1 or 0, q.abandoned, q.handed_until or '', leases}
end
