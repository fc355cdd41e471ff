-- How much of the range has detail on each host, and how much was observed but has none.
WITH least(start + toInt64(length), {until:Int64}) - greatest(start, {since:Int64}) AS ns
SELECT host, sumIf(ns, is_detail) AS detailed, sumIf(ns, NOT is_detail) - detailed AS missing
FROM (
    SELECT host, toUnixTimestamp64Nano(time) AS start, window_ns AS length, 0 AS is_detail FROM health
    WHERE {health:Bool}
    UNION ALL SELECT host, toUnixTimestamp64Nano(time), duration_ns, 1 FROM cpu_spans
    WHERE {detail:Bool} AND cpu = 0)
GROUP BY host ORDER BY host
