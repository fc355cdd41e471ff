-- What each program ran before and during a host's episode, and in a row of its own what was observed.
WITH indexOf({chosen:Array(String)}, host) AS place,
    toUnixTimestamp64Nano(time) < {starts:Array(Int64)}[place] AS before,
    NOT before AND toUnixTimestamp64Nano(time) < {ends:Array(Int64)}[place] AS during
SELECT host, observed, comm, sumIf(ns, before) AS before_ns, sumIf(ns, during) AS during_ns,
    argMaxIf((pid, cgroup), ns, during) AS busiest
FROM (
    SELECT host, time, 0 AS observed, comm, pid, cgroup, run_ns AS ns FROM thread_windows WHERE {windows:Bool}
    UNION ALL SELECT host, time, 1, '', 0, '', window_ns FROM health WHERE {health:Bool})
GROUP BY host, observed, comm
