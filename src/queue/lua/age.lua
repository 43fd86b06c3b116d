-- Finds when the oldest waiting task arrived, allowing for what other clients have done since the
-- last count. It only reads.
-- KEYS: the queue's keys. Returns the mark of that arrival in an array, which is empty if there is none.
-- uses: arrivals

local q = queue_at(0)
local length = call('LLEN', q.list) + call('LLEN', q.inbox)
local count, _, _, newest = last_mark(q)
local back, front = uncounted_arrivals(q, length, 0, 0, newest)
local oldest = count + back - (length - front) + 1
return call('ZRANGEBYSCORE', q.arrivals, digits(oldest), '+inf', 'LIMIT', '0', '1')
