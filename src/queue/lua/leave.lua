-- Removes a consumer's listing from a queue's consumers, together with any that have expired.
-- KEYS: the queue's keys. ARGV: the consumer's listing.

local q = queue_at(0)
call('ZREM', q.consumers, ARGV[1])
call('ZREMRANGEBYSCORE', q.consumers, '-inf', digits(server_time()))
