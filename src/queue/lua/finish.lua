-- Ends a hold whose tasks are all done, when no claim is there to carry that news.
-- keys: leases counters notes
-- uses: finish
-- KEYS: those keys, and the hold. ARGV: how many tasks it holds.

finish(queue_at(0), KEYS[QUEUE_KEYS + 1], ARGV[1])
