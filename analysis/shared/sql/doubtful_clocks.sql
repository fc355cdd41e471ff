-- Every run's clocks, between their steps, on each host that may have had a wrong one.
SELECT host, groupArray((run, steps)) AS runs
FROM (
    WITH toUnixTimestamp64Nano(first) AS began, toUnixTimestamp64Nano(last) AS ended
    SELECT host, run,
        groupArray((began - clock_offset_ns, clock_offset_ns, began, ended, least_skew_ns, skew_ns)) AS steps,
        max(ifNull(least_skew_ns > {wrong:Int64} OR skew_ns < -{wrong:Int64},
            ended > {now:Int64} + {wrong:Int64}))
            OR max(clock_offset_ns) - min(clock_offset_ns) > {wrong:Int64} AS doubtful
    FROM clocks WHERE {named_hosts:Bool} GROUP BY host, run)
GROUP BY host HAVING max(doubtful) ORDER BY host
