-- Says how to read a queue's list. It only reads.
-- KEYS: the queue's keys. Returns the size of a task if all are about alike, and otherwise 0.
-- uses: sizes

local q = queue_at(0)
return even_task_size(q.list, call('LLEN', q.list))
