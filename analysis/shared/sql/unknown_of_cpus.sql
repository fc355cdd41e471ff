-- Hosts where one CPU's time is notably unknown.
SELECT DISTINCT host FROM cpu_windows WHERE {windows:Bool} GROUP BY host, cpu
HAVING sum(unknown_ns) > 0 AND sum(unknown_ns) >= sum(window_ns) * {share:Float64}
