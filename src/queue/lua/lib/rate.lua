-- A queue's rate key is "TIME.INTERVAL". The last start that was reserved is at TIME - INTERVAL. After
-- a slash comes the value before that reservation, so that it can be undone.

-- Returns the key's text. Another type of key counts as none, and is overwritten.
local function read_rate(q)
  local text = redis.pcall('GET', q.rate)
  if type(text) ~= 'table' then return text or '' end
  return string.find(text.err, 'WRONGTYPE') and '' or call('GET', q.rate)
end

-- The key lasts as long as the slowest rate, one start an hour, could depend on it.
local function write_rate(q, text)
  if text == '' then return call('DEL', q.rate) end
  call('SET', q.rate, text, 'EX', '3660')
end
