-- Says how to read a queue's list. It only reads.
-- keys: list
-- uses: sizes
-- KEYS: that key. Returns the size of a task if all are about alike, and otherwise 0.

local list = queue_at(0).list
local length = call('LLEN', list)
return length > 0 and even_task_size(list, length) or 0
