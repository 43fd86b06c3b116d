-- One bounded step of removing chosen tasks from a queue's list, oldest first. Removing a task from
-- inside a list takes time in proportion to its depth. So each step takes tasks from the head and
-- sets the unchosen ones aside in a hold, and the last steps put those back. The queue is locked
-- while that hold exists. For a short queue, one step does it all.
-- KEYS: the queue's keys, the same for the target queue, the hold for chosen tasks, the hold for the rest.
-- ARGV: 'drop', 'move' or 'hold'; the most to choose, or 0 only to put back; the holds' lease; the
--       most to look at; then the filter.
-- Returns {'scanning', 'returning', 'done' or 'locked'; tasks chosen; tasks looked at; tasks that
--          were waiting}. 'locked' means that another hold has the lock, and nothing was done.
-- uses: sizes lists leases records arrivals moves schedule tickets holds filter

local q, target = queue_at(0), queue_at(QUEUE_KEYS)
local hold, aside = KEYS[2 * QUEUE_KEYS + 1], KEYS[2 * QUEUE_KEYS + 2]
local action, limit, lease, most_looked_at = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local is_chosen, chooses_all = make_filter(5)
local TASKS_PER_STEP = 25000

ignore_maxmemory(q)
local owner = lock_owner(q)
if owner and owner ~= aside then return {'locked', 0, 0, 0} end
gather_front(q, aside)
if not owner then count_arrivals(q, 0, 0) end
local length = call('LLEN', q.list)
local window = limit == 0 and 0 or math.min(most_looked_at, TASKS_PER_STEP, chooses_all and limit or TASKS_PER_STEP)

local chosen, distances, kept, looked_at = {}, {}, {}, 0
for i, task in ipairs(read_from_right(q.list, window)) do
  if #chosen < limit and is_chosen(task) then
    chosen[#chosen + 1], distances[#distances + 1] = task, length - i
  elseif #chosen == limit then
    break
  else
    kept[#kept + 1] = task
  end
  looked_at = i
end

-- A damaged key must end the script before tasks are set aside, since nothing would put them back.
call('HGET', q.history, aside)
call('HGET', q.counters, 'rearranged')
deliver(q, chosen, action, target, hold, lease)
if #kept > 0 or owner then
  call('ZADD', q.leases, digits(server_time() + lease), aside)
  call_with_all('RPUSH', aside, kept)
end
if looked_at > 0 then call('LTRIM', q.list, '0', digits(-looked_at - 1)) end
if #chosen > 0 then
  forget_histories(q, chosen)
  if leaves_queue(q, action, target) then drop_tickets(q, chosen) end
  forget_arrivals(q, distances, aside, -1)
end
-- This tells a `peek` under way that places in the list have changed, as they do not in a pop.
if #kept > 0 or owner then
  add_to_counter(q, 'rearranged', '1')
  lock_for_aside(q, aside)
end

local state = 'scanning'
if #chosen == limit or looked_at == length or looked_at >= most_looked_at then
  state = put_back(q, aside, 0) and 'done' or 'returning'
end
if state == 'done' then
  end_hold(q, aside)
  count_arrivals(q, 0, 0)
end
return {state, #chosen, looked_at, length}
