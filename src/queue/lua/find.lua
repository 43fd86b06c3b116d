-- One step of a search for a few tasks in a queue's list, from the newest task to the oldest. A
-- push meanwhile makes it look at some tasks twice, and hides none.
-- KEYS: the queue's keys. ARGV: how many of the newest tasks have been searched, then the tasks to find.
-- Returns {how many have now been searched, or -1 at the end; the tasks that were found}.
-- uses: sizes

local q = queue_at(0)
local list, searched, found = q.list, tonumber(ARGV[1]), {}
local length = call('LLEN', list)

-- LPOS compares about 100 tasks a microsecond, but can start only at one of the list's ends.
local MOST_COMPARISONS = 3000000
local reach = math.floor(MOST_COMPARISONS / (#ARGV - 1))
if searched == 0 or length - searched <= reach then
  local rank, most = searched == 0 and '1' or '-1', searched == 0 and reach or math.max(1, length - searched)
  for i = 2, #ARGV do
    if call('LPOS', list, ARGV[i], 'RANK', rank, 'MAXLEN', digits(most)) then found[#found + 1] = ARGV[i] end
  end
  return {(searched > 0 or length <= reach) and -1 or reach, found}
end

-- Each LRANGE walks to its start, so the steps are as large as the size of the tasks allows.
local is_wanted, bytes, first = {}, 0, searched
for i = 2, #ARGV do is_wanted[ARGV[i]] = true end
local size, largest = 16, even_task_size(list, length) > 0 and 10000 or 64
while searched < math.min(length, first + math.min(100000, 100 * largest)) and bytes < MOST_BYTES do
  local tasks = call('LRANGE', list, digits(searched), digits(searched + size - 1))
  for i = 1, #tasks do
    if is_wanted[tasks[i]] then found[#found + 1], is_wanted[tasks[i]] = tasks[i], nil end
    bytes = bytes + #tasks[i]
  end
  searched = searched + #tasks
  size = math.ceil(math.min(size * 8, largest, MOST_BYTES * (searched - first) / (bytes + 1)))
end
return {searched, found}
