-- Ends holds whose tasks are all done: KEYS[first] to KEYS[last]. A hold that
-- is gone is not counted, so this may be repeated. The caller must then forget each hold.
local function finish(q, first, last, has_batches, milliseconds)
  local done = 0
  if not has_batches then
    done = call('ZREM', q.leases, unpack(KEYS, first, last))
  else
    for i = first, last do done = done + call('ZREM', q.leases, KEYS[i]) * call('LLEN', KEYS[i]) end
  end
  if done == 0 then return end
  call('DEL', unpack(KEYS, first, last))
  if milliseconds ~= '0' then call('HINCRBY', q.counters, 'milliseconds', milliseconds) end
  -- Renewals keep the counters from expiring, so they need an expiry here only if they are new.
  if call('HINCRBY', q.counters, 'done', digits(done)) == done then call('EXPIRE', q.counters, WEEK_IN_SECONDS) end
end
