-- Ends holds whose tasks are all done, when no claim is there to carry that news.
-- KEYS: the queue's keys, and the holds. ARGV: 1 if some hold has several tasks; the
--       milliseconds that the tasks took.
-- uses: records moves schedule tickets holds finish

local q = queue_at(0)
finish(q, QUEUE_KEYS + 1, #KEYS, ARGV[1] == '1', ARGV[2])
if call('EXISTS', q.notes, q.followed) > 0 then
  for i = QUEUE_KEYS + 1, #KEYS do forget_hold(q, KEYS[i]) end
  announce_place(q)
end
call('EXPIRE', q.counters, WEEK_IN_SECONDS)
