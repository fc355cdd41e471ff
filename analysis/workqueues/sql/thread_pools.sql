-- Applications' pools over the range: those that were saturated first, and then the busiest.
SELECT host, any(pid) AS of_pid, argMax(comm, time) AS of_comm, argMax(pool, time) AS of_pool,
    toUnixTimestamp64Nano(min(time)) AS begins, max(toUnixTimestamp64Nano(time) + toInt64(window_ns)) AS ends,
    max(threads) AS most, max(most_busy) AS busiest, sum(arraySum(`workers.started`)) AS started,
    sum(arraySum(`workers.ended`)) AS ended, sum(running_ns) AS running, sum(blocked_ns) AS blocked,
    sum(parked_ns) AS parked, sum(arraySum(`saturations.ns`)) AS saturated, sum(wakeups) AS woken,
    sum(wakeup_ns) AS waking, max(max_wakeup_ns) AS slowest, countIf(observed) AS known_windows,
    sumIf(window_ns, NOT observed) AS unknown, count() OVER () AS found
FROM thread_pool_windows WHERE {pool_windows:Bool}
GROUP BY host, run, pool_id
ORDER BY saturated DESC, running + blocked DESC, host, of_pid, of_pool, begins LIMIT {top:UInt64}
