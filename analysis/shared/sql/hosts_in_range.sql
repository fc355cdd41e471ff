SELECT host, min(toUnixTimestamp64Nano(time)) AS first,
    max(toUnixTimestamp64Nano(time) + toInt64(window_ns)) AS last
FROM health WHERE {health:Bool}
GROUP BY host ORDER BY host
