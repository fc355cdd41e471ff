WITH toUnixTimestamp64Nano(time) AS opens
SELECT s.n AS n, sum(started) AS items, max(max_backlog) AS backlog, sum(created) AS new_workers
FROM (SELECT * FROM pool_windows WHERE {near_stalls:Bool} AND pool != '')
ARRAY JOIN arrayFilter(
    x -> x.host = host AND x.run = run AND x.begins < opens + toInt64(window_ns) AND x.ends > opens
        AND x.pool = pool,
    {spans:Array(Tuple(n UInt32, host String, run UInt64, item UInt64, pool String, held_on String,
        thread UInt64, begins Int64, ends Int64))}) AS s
GROUP BY n
