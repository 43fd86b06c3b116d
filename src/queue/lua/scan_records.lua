-- One bounded step of a scan of a sorted set of records, oldest first. The chosen records are read,
-- or removed and their tasks dropped, moved or held. The place is kept by score, so no change by
-- others makes the scan miss a record.
-- KEYS: the queue's keys, the same for the target queue, and a hold.
-- ARGV: the set; 'read', 'drop', 'move' or 'hold'; the most to choose; the hold's lease; the least
--       and the most age, or ''; the cursor, or '' three times; the most to look at; the filter.
--       A record that is not yet due has a negative age.
-- Returns {how many were chosen, 1 if there is more, the cursor, the records read}.
-- uses: sizes lists records arrivals moves tickets filter

local q, target, hold = queue_at(0), queue_at(QUEUE_KEYS), KEYS[2 * QUEUE_KEYS + 1]
local key = ({delayed = q.delayed, retries = q.retries, failed = q.failed})[ARGV[1]]
local action, limit, lease = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local least_age, most_age, now = tonumber(ARGV[5]), tonumber(ARGV[6]), server_time()
local lowest, highest, last_kept = ARGV[7], ARGV[8], ARGV[9]
local most_looked_at, is_chosen, chooses_all = tonumber(ARGV[10]), make_filter(11)
local MOST_DROPPED_UNREAD = 30000

if action ~= 'read' then ignore_maxmemory(q) end
if highest == '' then
  -- The end is fixed at the start, or a task that fails again at once would keep the scan going.
  local newest = call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2] or '0'
  lowest, highest = '0', digits(least_age and now - least_age or newest)
end
if most_age and now - most_age > tonumber(lowest) then lowest, last_kept = digits(now - most_age), '' end

local first = last_kept ~= '' and call('ZRANK', key, last_kept)
first = first and first + 1 or call('ZCOUNT', key, '-inf', '(' .. lowest)
local ahead = call('ZCOUNT', key, '-inf', highest) - first
if ahead <= 0 then return {0, 0, '', '', '', {}} end

local drops_tickets = key == q.retries and leaves_queue(q, action, target) and call('EXISTS', q.tickets) == 1
-- Records that are dropped unread may be damaged ones.
if action == 'drop' and chooses_all and not drops_tickets then
  local count = math.min(ahead, limit)
  if count == call('ZCARD', key) then
    call('UNLINK', key)
  else
    count = call('ZREMRANGEBYRANK', key, digits(first), digits(first + math.min(count, MOST_DROPPED_UNREAD) - 1))
  end
  return {count, count < ahead and 1 or 0, lowest, highest, '', {}}
end

local window = math.min(ahead, most_looked_at, chooses_all and limit or ahead)
local entries = read_records(key, first, window, 64)

local records, tasks, last_seen = {}, {}, nil
for _, record in ipairs(entries) do
  local task, _, _, reason = read_record(record, key)
  local chosen = is_chosen(task, reason)
  if chosen then records[#records + 1], tasks[#tasks + 1] = record, task end
  if action == 'read' or not chosen then last_kept = record end
  last_seen, ahead = record, ahead - 1
  if #records == limit then break end
end
lowest = digits(call('ZSCORE', key, last_seen))
deliver(q, tasks, action, target, hold, lease)
if drops_tickets then drop_tickets(q, tasks) end
if action ~= 'read' and chooses_all then
  call('ZREMRANGEBYRANK', key, digits(first), digits(first + #records - 1))
elseif action ~= 'read' then
  call_with_all('ZREM', key, records)
end
return {#records, ahead > 0 and 1 or 0, lowest, highest, last_kept, action == 'read' and records or {}}
