-- Takes a consumer off a queue's list, together with any that have died.
-- keys: consumers
-- KEYS: that key. ARGV: the consumer's listing.

local q = queue_at(0)
call('ZREM', q.consumers, ARGV[1])
call('ZREMRANGEBYSCORE', q.consumers, '-inf', digits(server_time()))
