-- The name of each process that has threads of another. A main thread that only sleeps is in thread_lives.
SELECT concat(host, ' ', toString(pid)) AS process, argMaxIf(comm, time, tid = pid) AS leader
FROM (
    SELECT host, pid, tid, comm, time FROM thread_windows WHERE {windows:Bool}
    UNION ALL
    SELECT host, pid, tid, comm, time FROM thread_lives
    WHERE {hosts:Bool} AND time >= {lives_time:String} AND time < {end_time:String} AND tid = pid)
WHERE pid != 0
GROUP BY host, pid HAVING leader != '' AND min(comm) != max(comm) ORDER BY process LIMIT 50000
