-- One step of copying a hold to another queue: drops the tasks that have been copied, renews the
-- lease, and reads the next ones. For a queue's front, it goes from the last task backwards.
-- KEYS: the queue's keys, and the hold. ARGV: how many tasks the hold should have, how many of them have
--       been copied, 1 for the front, the lease, the most bytes to read, 1 to drop the tasks' tickets.
-- Returns the tasks to copy next, or 0 if the hold has been recovered meanwhile.
-- uses: sizes lists leases records arrivals moves schedule tickets holds

local q, hold, MOST_READ = queue_at(0), KEYS[QUEUE_KEYS + 1], 25000
local length, copied, to_front = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1'
local left, most_bytes = length - copied, tonumber(ARGV[5])

ignore_maxmemory(q)
if call('LLEN', hold) ~= length then return 0 end
if copied > 0 and call('EXISTS', q.unique, q.tickets) > 0 then
  local first = to_front and left or 0
  local tasks = call('LRANGE', hold, digits(first), digits(first + copied - 1))
  tell_unique_search(q, tasks)
  if ARGV[6] == '1' then drop_tickets(q, tasks) end
end
if left == 0 then
  end_hold(q, hold)
  return {}
end

call('ZADD', q.leases, digits(server_time() + ARGV[4]), hold)
if to_front then
  call('LTRIM', hold, '0', digits(left - 1))
  return read_from_right(hold, math.min(left, MOST_READ), most_bytes)
end
call('LTRIM', hold, digits(copied), '-1')
return read_from_left(hold, math.min(left, MOST_READ), most_bytes)
