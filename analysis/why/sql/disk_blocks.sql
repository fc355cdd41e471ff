-- The selected threads' time blocked for a disk, in each window that has some.
SELECT host, run, toUnixTimestamp64Nano(time) AS opens, sum(blocked_ns) AS ns, max(of_thread) AS worst_ns
FROM (
    SELECT host, run, time, blocked_ns, sum(blocked_ns) OVER (PARTITION BY host, run, time, thread) AS of_thread
    FROM stack_windows WHERE {victim_windows:Bool} AND reason IN {reasons:Array(String)} AND blocked_ns > 0)
GROUP BY host, run, time ORDER BY ns DESC, host, opens LIMIT {most:UInt64}
