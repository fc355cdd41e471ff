SELECT toString(host) AS of_host, run, toString(cpu) AS key, kind, name,
    toUnixTimestamp64Nano(time) - clock_offset_ns AS start, start + toInt64(duration_ns) AS end
FROM interrupts WHERE {near:Bool} AND cpu IN {keys:Array(UInt64)}
