-- Takes, extends or, with a time of 0, releases the lock of `push --unique`. The lock is a list:
-- its owner's token, then each task that has become waiting since.
-- KEYS: the lock. ARGV: token, milliseconds, 1 to take it if it is free.
-- Returns 1 if it is the caller's.

local owner = call('LINDEX', KEYS[1], 0)
if not owner and ARGV[3] == '1' then
  call('RPUSH', KEYS[1], ARGV[1])
elseif owner ~= ARGV[1] then
  return 0
end
call('PEXPIRE', KEYS[1], ARGV[2])
return 1
