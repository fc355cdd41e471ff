SELECT toString(host) AS of_host, run, toString(thread) AS key, reason,
    toUnixTimestamp64Nano(time) - clock_offset_ns AS start, start + toInt64(duration_ns) AS end
FROM stack_intervals
WHERE {near:Bool} AND thread IN {keys:Array(UInt64)} AND state = 'blocked' AND NOT woken AND stack != 0
