-- Reads the oldest tasks of a queue's list in one step, and says how to read the rest. It only reads.
-- KEYS: the queue's keys. ARGV: the most tasks to read.
-- Returns {1 if a living process has locked the queue, how often the list has been rearranged, the
--          list's length, the tasks' even size or 0, the inbox, the tasks read, how many waiting
--          tasks or holds there are outside the list}.
-- uses: sizes lists leases

local q, limit, now = queue_at(0), tonumber(ARGV[1]), server_time()
local owner = lock_owner(q)
local expiry = owner and tonumber(call('ZSCORE', q.leases, owner))
if expiry and expiry > now and not is_marked(expiry) then return {1} end

local length, tasks = call('LLEN', q.list), read_from_right(q.list, limit)
local others = call('ZCOUNT', q.retries, '-inf', digits(now)) + call('ZCOUNT', q.delayed, '-inf', digits(now))
               + call('ZCOUNT', q.leases, '-inf', digits(now + SECOND_CHANCE + 1))
local size = #tasks < length and #tasks > 1000 and even_task_size(q.list, length) or 0
return {0, tonumber(call('HGET', q.counters, 'rearranged')) or 0, length, size,
        reversed(call('LRANGE', q.inbox, '0', '-1')), tasks, others}
