-- Batches missing between those in the range or just before the first of them, and notable skews.
WITH b.end > {since_time:String} AS inside,
    -- Earlier batches may have expired, unless the run's first is among those read here.
    if(tier = 'summary' AND min(time) <= any(r.first), -1, min(sequence) - 1) AS origin,
    greatest(origin, maxIf(sequence + 1, NOT inside) - 1) AS before
SELECT host, tier, toInt64(maxIf(sequence, inside)) - before - countIf(inside) AS missing,
    -- Time in transit only ever lowers it.
    ifNull(maxIf(toUnixTimestamp64Nano(sent) - toUnixTimestamp64Nano(received), inside AND tier = 'summary'),
        0) AS skew
FROM (
    SELECT host, run, tier, toInt64(sequence) AS sequence, time, `end`, sent, received FROM batches
    WHERE {hosts:Bool} AND time >= {from_time:String} AND time < {end_time:String}) AS b
INNER JOIN runs AS r USING (host, run)
GROUP BY host, run, tier HAVING countIf(inside) > 0 AND (missing > 0 OR abs(skew) > {notable:Int64})
