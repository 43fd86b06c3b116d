-- Returns a test of a task and its reason, made from ARGV[first] on: a text that the task must
-- contain, a text that the reason must contain, and then any number of whole tasks to choose from.
-- The second result is true if the test chooses every task.
local function make_filter(first)
  local text, reason_text, whole_tasks = ARGV[first], ARGV[first + 1], nil
  for i = first + 2, #ARGV do
    whole_tasks = whole_tasks or {}
    whole_tasks[ARGV[i]] = true
  end
  return function(task, reason)
    return (not whole_tasks or whole_tasks[task]) and string.find(task, text, 1, true)
           and (reason_text == '' or string.find(reason, reason_text, 1, true))
  end, not whole_tasks and text .. reason_text == ''
end

-- Sends chosen tasks where `action` says: to the back of the target queue, into a hold, or nowhere.
local function deliver(q, tasks, action, target, hold, lease)
  if action == 'move' and #tasks > 0 then
    enter_list(target, 'back', tasks)
  elseif action == 'hold' and (#tasks > 0 or call('EXISTS', hold) == 1) then
    call('ZADD', q.leases, digits(server_time() + lease), hold)
    tell_unique_search(q, tasks)
    call_with_all('RPUSH', hold, tasks)
  end
end

-- Tasks that go into a hold stay in their queue until they are forwarded.
local function leaves_queue(q, action, target)
  return action == 'drop' or (action == 'move' and target.list ~= q.list)
end
