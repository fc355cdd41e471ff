SELECT host, sum(steal_ns) AS stolen, sum(window_ns) AS measured FROM cpu_windows
WHERE {windows:Bool} AND steal_ns IS NOT NULL GROUP BY host
