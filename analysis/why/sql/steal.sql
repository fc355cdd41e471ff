SELECT host, cpu, sum(steal_ns) AS stolen, sum(window_ns) AS measured, max(steal_ns / window_ns) AS worst,
    argMax(toUnixTimestamp64Nano(time), steal_ns / window_ns) AS worst_at
FROM cpu_windows WHERE {windows:Bool} AND {on_victim_host:Bool} AND steal_ns IS NOT NULL
GROUP BY host, cpu ORDER BY stolen DESC, host, cpu
