-- Gives back the last starts of a reservation, in each queue in which nobody has reserved since.
-- KEYS: each queue's keys. ARGV: the interval, the receipt, the starts to give back, the starts to keep.
-- uses: rate

for offset = 0, #KEYS - 1, QUEUE_KEYS do
  local q = queue_at(offset)
  pcall(ignore_maxmemory, q)
  local earlier = string.match(read_rate(q), '^' .. ARGV[2] .. '%.' .. ARGV[1] .. '/(.*)')
  if earlier then
    write_rate(q, ARGV[4] == '0' and earlier or digits(ARGV[2] - ARGV[3] * ARGV[1]) .. '.' .. ARGV[1] .. '/' .. earlier)
  end
end
