-- Ends a hold whose tasks are all done. It does nothing if the hold is gone, so it may be repeated.
local function finish(q, hold, tasks)
  if call('ZREM', q.leases, hold) == 0 then return end
  call('DEL', hold)
  call('HDEL', q.notes, hold, hold .. ':cancel')
  add_to_counter(q, 'done', tasks)
end
