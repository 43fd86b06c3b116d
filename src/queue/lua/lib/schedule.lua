-- The ways into the delayed tasks and the retries.

-- A follower is a task of `push --unique` that waits for the end of its twin's hold. `followed`
-- gives each such hold a number, and the followers' records have that number plus this as a score.
local FOLLOWER_SCORE = 9000000000000000

-- Adds records that are due at `time`. Idle consumers are told if nothing else is due sooner.
local function schedule(q, key, time, scores_and_records)
  local now = server_time()
  local earlier = call('ZCOUNT', key, '(' .. digits(now), digits(time))
  call_with_all('ZADD', key, scores_and_records)
  if earlier == 0 then publish(q, 'due ' .. digits(math.max(0, time - now))) end
end

local function add_follower(q, hold, record)
  local number = call('ZSCORE', q.followed, hold) or (call('ZRANGE', q.followed, '-1', '-1', 'WITHSCORES')[2] or 0) + 1
  call('ZADD', q.followed, digits(number), hold)
  call('ZADD', q.delayed, digits(FOLLOWER_SCORE + number), record)
end

local function followers_of(q, hold)
  local number = call('ZSCORE', q.followed, hold)
  local score = number and digits(FOLLOWER_SCORE + number)
  return score and call('ZRANGEBYSCORE', q.delayed, score, score) or {}
end

-- These tasks of the hold will run again, so their followers are needless.
local function drop_followers(q, hold, tasks)
  local followers, runs_again = followers_of(q, hold), {}
  for i = 1, #followers > 0 and #tasks or 0 do runs_again[tasks[i]] = true end
  for _, record in ipairs(followers) do
    if runs_again[(read_record(record, q.delayed))] then call('ZREM', q.delayed, record) end
  end
end

-- The hold has ended, so its followers are due as soon as their own delay has passed.
local function free_followers(q, hold)
  for _, record in ipairs(followers_of(q, hold)) do
    local time = math.max(server_time(), tonumber(string.match(record, '^1 (%d+)')) or 0)
    tell_unique_search(q, {(read_record(record, q.delayed))})
    schedule(q, q.delayed, time, {digits(time), record})
  end
  call('ZREM', q.followed, hold)
end
