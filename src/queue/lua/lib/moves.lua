-- The ways into a queue's list. No other script adds a task to it.

-- A `push --unique` searches the list, the holds, the retries and then the delayed tasks. It is told
-- of every task that begins to wait, because it may already have searched where the task goes.
local function tell_unique_search(q, tasks)
  if not q.is_searcher and call('EXISTS', q.unique) == 1 then call_with_all('RPUSH', q.unique, tasks) end
end

-- Moves the tasks that woke consumers from the inbox back to the head of the queue.
local function restore_inbox(q)
  local tasks = call('LRANGE', q.inbox, '0', '-1')
  if #tasks == 0 then return end
  tell_unique_search(q, tasks)
  call_with_all('RPUSH', q.list, tasks)
  call('DEL', q.inbox)
end

-- Adds tasks one after another, so at the front the last one is served first. The way is 'back',
-- 'front', or 'aside' for tasks that return to the front and have counted as waiting all along.
-- attempts(i), if given, returns a task's failures and deaths.
local function enter_list(q, way, tasks, attempts)
  if #tasks == 0 then return end
  local to_back = way == 'back'
  if not to_back then restore_inbox(q) end
  tell_unique_search(q, tasks)
  for i = 1, attempts and #tasks or 0 do push_history(q, tasks[i], attempts(i)) end
  call_with_all(to_back and 'LPUSH' or 'RPUSH', q.list, tasks)
  if way == 'aside' then return end
  count_arrivals(q, to_back and #tasks or 0, to_back and 0 or #tasks, #tasks[#tasks])
  keep_known(q)
end
