-- Sends parts of tasks' output to their caller. A full server refuses this, unlike an outcome.
-- KEYS: the queue's keys, the hold, and the caller's keys.
-- ARGV: the caller; 1 if an outage may have silenced it; the frames.
-- Returns 'sent'; 'gone' if the caller is; 'unread' if it is too far behind; or 'refused' if the hold has ended.
-- uses: tickets

local q, hold, caller = queue_at(0), KEYS[QUEUE_KEYS + 1], caller_at(QUEUE_KEYS + 1, ARGV[1])
local MOST_UNREAD = 268435456
local function bytes(field) return tonumber(call('HGET', caller.account, field)) or 0 end

-- The parts of an earlier attempt must not come after those of a later one.
if not call('ZSCORE', q.leases, hold) then return 'refused' end
local heard = heard_at(q, caller.id)
if not heard or (heard < server_time() - CALLER_SILENCE and ARGV[2] ~= '1') then return 'gone' end
if bytes('sent') - bytes('read') + #ARGV[3] > MOST_UNREAD then return 'unread' end
send_entry(caller, ARGV[3])
return 'sent'
