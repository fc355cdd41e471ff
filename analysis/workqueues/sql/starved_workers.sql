-- For each stall's span, the worker that was runnable for longest in it, and that worker's thieves.
WITH toUnixTimestamp64Nano(time) AS opens, opens + toInt64(window_ns) AS closes,
    opens + longest_wait_offset_ns AS waits,
    -- A worker's pool, from its name, as the collector spells it.
    replaceRegexpOne(replaceRegexpOne(comm, '^kworker/([0-9]+):[0-9]+(H?).*', 'cpu\\1\\2'),
        '^kworker/(u[0-9]+):.*', '\\1')
        AS its_pool
SELECT s.n AS n, any(comm) AS name,
    sum(greatest(0, least(s.ends, closes, waits + toInt64(longest_wait_ns))
        - greatest(s.begins, opens, waits))) AS runnable_ns,
    sumMap(arrayMap((kind, pid, name) -> concat(toString(kind), ' ', toString(pid), ' ', name),
        `thieves.kind`, `thieves.pid`, `thieves.name`), `thieves.ns`) AS stolen
FROM (SELECT * FROM thread_windows
    WHERE {near_stalls:Bool} AND wait_ns > 0 AND (kernel_thread OR {is_worker:Bool}))
ARRAY JOIN arrayFilter(
    x -> x.host = host AND x.run = run AND x.begins < closes AND x.ends > opens
        AND (x.thread = thread OR x.pool = its_pool),
    {spans:Array(Tuple(n UInt32, host String, run UInt64, item UInt64, pool String, held_on String,
        thread UInt64, begins Int64, ends Int64))}) AS s
GROUP BY n, thread ORDER BY runnable_ns DESC, thread LIMIT 1 BY n
