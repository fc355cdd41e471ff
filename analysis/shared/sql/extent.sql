-- The first and the last data of the selected collectors between two times, or zeros. Rollups outlast rows.
SELECT min(toUnixTimestamp64Nano(time)) AS first,
    max(toUnixTimestamp64Nano(time) + toInt64(window_ns)) AS last
FROM health_history
WHERE (minutes = 0 OR minutes = 60 AND period < toDateTime64((SELECT summary FROM horizons), 9, 'UTC'))
    AND {collectors:Bool} AND period >= {from_time:String} AND period < {to_time:String}
    AND host NOT IN {without:Array(String)}
