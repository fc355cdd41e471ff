-- The windows of the range that overlap a span.
WITH toUnixTimestamp64Nano(time) AS opens, opens + toInt64(window_ns) AS closes
SELECT min(opens) AS first, max(closes) AS last FROM health
WHERE {health:Bool} AND opens < {ends:Int64} AND closes > {begins:Int64}
