-- For each host of the selected threads, its CPU time that has detail, and all that was observed.
SELECT host, sum(detailed) AS part, sum(observed) AS whole
FROM (
    SELECT host, sum(duration_ns) AS detailed, 0 AS observed FROM cpu_spans
    WHERE {hosts:Bool} AND {on_victim_host:Bool} AND {begins_inside:Bool} GROUP BY host
    UNION ALL SELECT host, 0, sum(window_ns) FROM cpu_windows
    WHERE {windows:Bool} AND {on_victim_host:Bool} GROUP BY host)
GROUP BY host
