-- Reading many tasks, within a number of bytes.

-- Returns up to `limit` strings, and stops early at `most_bytes`. read(done, size) must return the
-- next `size` of them. Their sizes are unknown until they are read, so the steps are small.
local function read_in_steps(limit, largest_step, read, most_bytes)
  local items, done, bytes_left, size = {}, 0, most_bytes or MOST_BYTES, 1
  while done < limit do
    size = math.min(size, limit - done)
    local step, bytes_before = read(done, size), bytes_left
    for i = 1, #step do
      bytes_left = bytes_left - #step[i]
      if bytes_left < 0 and done > 0 then return items end
      done = done + 1
      items[done] = step[i]
    end
    if #step < size or bytes_left <= 0 then break end
    size = math.ceil(math.min(size * 4, largest_step, bytes_left * #step / (bytes_before - bytes_left + 1)))
  end
  return items
end

-- Returns up to `limit` records of a sorted set, from a rank on.
local function read_records(key, first, limit, largest_step)
  return read_in_steps(limit, largest_step, function(done, size)
    return call('ZRANGE', key, digits(first + done), digits(first + done + size - 1))
  end)
end

local function reversed(items)
  local result, count = {}, #items
  for i = 1, count do result[i] = items[count + 1 - i] end
  return result
end

-- Large tasks may hide among small ones, so a list is read one task at a time unless it is even.
local function read_list(list, limit, read, most_bytes)
  local is_even = limit > 16 and even_task_size(list, call('LLEN', list)) > 0
  return read_in_steps(is_even and limit or math.min(limit, MOST_SINGLY), is_even and 64 or 1, read, most_bytes)
end

local function read_from_left(list, limit, most_bytes)
  return read_list(list, limit, function(done, size)
    return call('LRANGE', list, digits(done), digits(done + size - 1))
  end, most_bytes)
end

-- The rightmost task comes first.
local function read_from_right(list, limit, most_bytes)
  return read_list(list, limit, function(done, size)
    return reversed(call('LRANGE', list, digits(-done - size), digits(-done - 1)))
  end, most_bytes)
end
