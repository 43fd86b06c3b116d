-- What a hold's name and the score of its lease say.

-- A hold is recovered in two steps. Whoever finds its lease expired marks it, by extending it by
-- this long or by one lease, whichever is shorter. If the owner has not renewed it by then, it is dead.
local SECOND_CHANCE = 2 * SECOND


-- A marked lease has a score that ends in .5, so a renewal removes the mark.
local function is_marked(score)
  return score % 1 ~= 0
end

-- Returns the hold's id, its use, its consumer, and its lease if the name tells that.
local function read_hold_name(hold)
  local id, use, consumer = string.match(hold, '^[^}]*}:([^:]*):([^:]*):(.*)$')
  local milliseconds = string.match(id or '', '%+(%d+)$')
  return id or '0', use, consumer or '?', milliseconds and milliseconds * 1000
end

-- While a queue's order is incomplete, one hold locks it and claims skip it. Returns that hold.
local function lock_owner(q)
  local hold = call('HGET', q.notes, 'lock')
  return hold and call('ZSCORE', q.leases, hold) and hold
end

-- Returns the holds whose leases have run out, whether or not they have been marked since.
local function expired_holds(q, now, most)
  local holds = {}
  local leases = call('ZRANGEBYSCORE', q.leases, '-inf', digits(now + SECOND_CHANCE + SECOND), 'WITHSCORES',
                      'LIMIT', '0', most)
  for i = 1, #leases, 2 do
    local score = tonumber(leases[i + 1])
    if score <= now or is_marked(score) then holds[#holds + 1] = leases[i] end
  end
  return holds
end

-- If the server's clock has stepped back, a dead consumer's lease would last that much longer.
-- Returns the earliest end of a lease that this has shortened.
local function shorten_impossible_leases(q, now, own_lease)
  local earliest = math.huge
  local leases = call('ZRANGEBYSCORE', q.leases, digits(now + own_lease + SECOND_CHANCE), '+inf', 'WITHSCORES',
                      'LIMIT', '0', '100')
  for i = 1, #leases, 2 do
    local lease = select(4, read_hold_name(leases[i]))
    if lease and leases[i + 1] - now > lease + SECOND_CHANCE then
      call('ZADD', q.leases, digits(now + lease) .. (is_marked(leases[i + 1]) and '.5' or ''), leases[i])
      earliest = math.min(earliest, now + lease)
    end
  end
  return earliest
end
