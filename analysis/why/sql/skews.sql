-- How far each of these hosts' clocks was ahead, in its run that was nearest to a time.
SELECT host, argMin(ifNull(skew_ns, 0), greatest(0,
    toUnixTimestamp64Nano(first) - ifNull(skew_ns, 0) - {near:Int64},
    {near:Int64} - toUnixTimestamp64Nano(last) + ifNull(skew_ns, 0))) AS ahead_ns
FROM clocks WHERE host IN {among:Array(String)} GROUP BY host
