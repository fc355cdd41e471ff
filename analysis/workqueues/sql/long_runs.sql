-- The other slow item that ran for longest in each stall's span: in its pool, or on the queue that held it.
WITH at + toInt64(assumeNotNull(duration_ns)) AS done
SELECT s.n AS n, function, comm, least(s.ends, done) - greatest(s.begins, at) AS ns
FROM {slow_items:Identifier}
ARRAY JOIN arrayFilter(
    x -> x.host = host AND x.run = run AND x.begins < done AND x.ends > at AND x.item != item
        AND ((pool != '' AND x.pool = pool) OR (workqueue != '' AND x.held_on = workqueue)),
    {spans:Array(Tuple(n UInt32, host String, run UInt64, item UInt64, pool String, held_on String,
        thread UInt64, begins Int64, ends Int64))}) AS s
WHERE duration_ns IS NOT NULL ORDER BY ns DESC, item LIMIT 1 BY n
