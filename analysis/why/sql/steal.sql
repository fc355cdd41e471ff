SELECT host, cpu, sum(steal_ns) AS stolen, sum(window_ns) AS measured, max({worst:Float64}) AS worst,
    argMax({worst_at:Int64}, {worst:Float64}) AS worst_at
FROM cpu_windows WHERE {windows:Bool} AND {on_victim_host:Bool} AND steal_ns IS NOT NULL
GROUP BY host, cpu ORDER BY stolen DESC, host, cpu
