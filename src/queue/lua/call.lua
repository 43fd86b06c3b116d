-- Pushes a caller's tasks, each with a ticket. It may be repeated, and pushes nothing if it fails.
-- KEYS: the queue's keys, and the caller's.
-- ARGV: the caller; how many tasks it has pushed before; 'back' or 'front'; the first task's number;
--       the tasks, packed. The numbers count up for the back, and down for the front.
-- uses: records arrivals moves tickets calling

local q, caller = queue_at(0), caller_at(QUEUE_KEYS, ARGV[1])
local before, way, first = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local pushed = tonumber(call('HGET', caller.account, 'pushed')) or 0
if pushed > before or call('HGET', caller.account, 'withdrawn') then return end

local function waiting() return call('LLEN', q.list) + call('LLEN', q.inbox) end
local tasks, tickets, length = unpack_tasks(ARGV[5], ARGV[6], math.huge), {}, waiting()
for i = 1, #tasks do tickets[i] = ticket_for(tasks[i], caller.id, way == 'back' and first + i - 1 or first - i + 1) end
call('HSET', caller.account, 'pushed', digits(pushed))
keep_caller(q, caller)
add_tickets(q, tickets)
-- Once the tasks are in, an error can only have kept their age from being recorded.
local is_well, raised = pcall(enter_list, q, way, tasks)
if not is_well and waiting() < length + #tasks then
  call_with_all('ZREM', q.tickets, tickets)
  error(raised, 0)
end
call('HSET', caller.account, 'pushed', digits(before + #tasks))
