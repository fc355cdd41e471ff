-- Batches missing between those in the range or just before the first of them, and notable skews.
-- Earlier batches may have expired, unless the run's first is among those read here.
WITH if(tier = 'summary' AND earliest <= r.first, -1, lowest - 1) AS origin
SELECT host, tier, highest - greatest(origin, before) - stored AS missing, skew
FROM (
    WITH `end` > {since_time:String} AS inside, toInt64(sequence) AS number
    SELECT host, run, tier, min(time) AS earliest, min(number) AS lowest, maxIf(number, inside) AS highest,
        maxIf(number + 1, NOT inside) - 1 AS before, toInt64(countIf(inside)) AS stored,
        -- Time in transit only ever lowers it.
        ifNull(maxIf(toUnixTimestamp64Nano(sent) - toUnixTimestamp64Nano(received), inside AND tier = 'summary'),
            0) AS skew
    FROM batches WHERE {hosts:Bool} AND time >= {from_time:String} AND time < {end_time:String}
    GROUP BY host, run, tier HAVING stored > 0) AS b
INNER JOIN (SELECT host, run, first FROM runs WHERE {named_hosts:Bool}) AS r USING (host, run)
WHERE missing > 0 OR abs(skew) > {notable:Int64}
