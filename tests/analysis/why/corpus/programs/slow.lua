-- Computes for ARGV[1] seconds.
local function now()
  local time = redis.call("TIME")
  return time[1] + time[2] / 1e6
end

local deadline, sum = now() + ARGV[1], 0
while now() < deadline do
  for i = 1, 100000 do sum = sum + i % 7 end
end
return sum
