-- No command tells the sizes of tasks without copying them. But a list is stored in blocks of one
-- size, apart from large tasks, which get a block each. So if an estimate of its memory from a few
-- blocks agrees with the exact figure, no large tasks hide among small ones.

-- Returns the most memory that the list would take if its tasks were much like the next few.
local function plausible_memory(list, length)
  local BYTES_AROUND_A_TASK, tasks = 16, call('LRANGE', list, '-16', '-1')
  return 2 * length * (#table.concat(tasks) / #tasks + BYTES_AROUND_A_TASK)
end

-- Returns the average size of the list's tasks, or 0 if that says nothing about any part of it.
local function even_task_size(list, length)
  local exact = redis.pcall('MEMORY', 'USAGE', list, 'SAMPLES', '0')
  if type(exact) ~= 'number' or length == 0 then return 0 end
  local size = math.ceil(exact / length)
  if exact <= MOST_BYTES then return size end
  local estimate = redis.pcall('MEMORY', 'USAGE', list, 'SAMPLES', '100')
  if size >= 4096 or type(estimate) ~= 'number' then return 0 end
  -- Recent servers give the exact figure whatever is asked for.
  if estimate == exact then estimate = math.min(exact, plausible_memory(list, length)) end
  return math.abs(exact - estimate) <= MOST_BYTES + exact / 50 and size or 0
end
