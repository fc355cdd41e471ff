-- What each program ran before and during a host's episode, and in a row of its own what was observed.
WITH indexOf({chosen:Array(String)}, host) AS place,
    toUnixTimestamp64Nano(time) < {starts:Array(Int64)}[place] AS before,
    NOT before AND toUnixTimestamp64Nano(time) < {ends:Array(Int64)}[place] AS during
SELECT host, 0 AS observed, comm, sumIf(run_ns, before) AS before_ns, sumIf(run_ns, during) AS during_ns,
    argMaxIf((pid, toString(cgroup)), run_ns, during) AS busiest
FROM thread_windows WHERE {windows:Bool} GROUP BY host, comm
UNION ALL
SELECT host, 1, '', sumIf(window_ns, before), sumIf(window_ns, during), (0, '')
FROM health WHERE {health:Bool} GROUP BY host
