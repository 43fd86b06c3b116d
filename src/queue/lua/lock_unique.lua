-- Takes, extends or, with a time of 0, releases the lock of `push --unique`. The lock is a list:
-- its owner's token, then each task that has become waiting since.
-- KEYS: the queue's keys. ARGV: the token, milliseconds, 1 to take the lock if it is free.
-- Returns 1 if the lock is the caller's.

local q = queue_at(0)
local lock = q.unique
local owner = call('LINDEX', lock, '0')
if not owner and ARGV[3] == '1' then
  call('RPUSH', lock, ARGV[1])
elseif owner ~= ARGV[1] then
  return 0
end
if ARGV[2] == '0' then call('DEL', lock) else call('PEXPIRE', lock, ARGV[2]) end
return 1
