-- Asks the owner of a hold to stop running its task. The owner finds out when it next renews.
-- keys: leases notes
-- KEYS: those keys, and the hold.
-- ARGV: what is to become of the task: 'drop', 'back', 'front' or 'move'; or '' only to ask.
-- Returns what the hold's note now says, which is 'stopped' once a task to be moved has stopped, or
-- '' if the hold has ended.

local q, hold = queue_at(0), KEYS[QUEUE_KEYS + 1]
ignore_maxmemory(q)
if not call('ZSCORE', q.leases, hold) then return '' end
if ARGV[1] ~= '' then call('HSET', q.notes, hold .. ':cancel', ARGV[1]) end
return call('HGET', q.notes, hold .. ':cancel') or ''
