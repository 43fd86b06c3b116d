-- Asks the owner of a hold to stop running its task. The owner finds out when it next renews.
-- keys: leases notes
-- KEYS: those keys, and the hold.
-- ARGV: what is to become of the task: 'drop', 'back', 'front' or 'move'; or '' only to ask.
-- Returns what the hold's note says, or '' if the hold has ended or a requeue has taken it over.
-- Once a task to be moved has stopped, the first caller that asks gets 'stopped' and owns the hold.

local q, hold, request = queue_at(0), KEYS[QUEUE_KEYS + 1], ARGV[1]
ignore_maxmemory(q)
local note = call('HGET', q.notes, hold .. ':cancel') or ''
if not call('ZSCORE', q.leases, hold) or note == 'taken' then return '' end
if request == '' and note == 'stopped' then call('HSET', q.notes, hold .. ':cancel', 'taken') end
if request == '' or (request == 'move' and note == 'stopped') then return note end
call('HSET', q.notes, hold .. ':cancel', request)
return request
