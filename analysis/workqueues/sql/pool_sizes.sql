-- Each pool's first window in the range, and those in which it gained or lost a thread.
SELECT *, count() OVER () AS found FROM (
    SELECT host, run, pool_id, pid, pool, toUnixTimestamp64Nano(time) AS begins, window_ns, threads,
        arraySum(`workers.started`) AS started, arraySum(`workers.ended`) AS ended, running_ns, blocked_ns,
        parked_ns, lagInFrame(toInt64(threads), 1, toInt64(-1)) OVER (PARTITION BY host, run, pool_id ORDER BY time
            ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS before
    FROM thread_pool_windows WHERE {pool_windows:Bool})
WHERE before != threads OR started + ended > 0
ORDER BY started + ended DESC, begins, host, pid, pool LIMIT {top:UInt64}
