-- What a hold's name and the score of its lease say.

-- A hold is recovered in two steps. Whoever finds its lease expired marks it, by extending it by
-- this long or by one lease, whichever is shorter. If the owner has not renewed it by then, it is dead.
local SECOND_CHANCE = 2 * SECOND

-- A dead consumer's marked leases end moments apart. Recovering them together keeps their order.
local RECOVERY_MARGIN = 50000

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
