-- The first and the last data of the selected collectors between two times, or zeros.
SELECT min(toUnixTimestamp64Nano(time)) AS first,
    max(toUnixTimestamp64Nano(time) + toInt64(window_ns)) AS last
FROM health
WHERE {collectors:Bool} AND time >= {from_time:String} AND time < {to_time:String}
    AND host NOT IN {without:Array(String)}
