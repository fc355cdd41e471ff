SELECT host, run, min(clock_offset_ns) AS least, max(clock_offset_ns) AS most, max({longest_window:UInt64}) AS longest
FROM health WHERE {on_victim_host:Bool} AND time >= {start_time:String} AND time < {to_time:String}
GROUP BY host, run
