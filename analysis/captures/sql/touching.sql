-- The extent of a host's captures that touch a span.
WITH toUnixTimestamp64Nano(time) AS first, first + toInt64(duration_ns) AS last
SELECT min(first) AS low, max(last) + 1 AS high
FROM captures WHERE host = {host:String} AND first < {until:Int64} AND last >= {since:Int64}
