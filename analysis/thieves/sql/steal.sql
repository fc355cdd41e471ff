SELECT host, sum(steal_ns) AS steal, sumIf(window_ns, steal_ns IS NOT NULL) AS measured
FROM cpu_windows WHERE host IN {shown:Array(String)} AND {windows:Bool} GROUP BY host
