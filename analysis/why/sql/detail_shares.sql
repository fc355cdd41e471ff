-- For each host of the selected threads, its CPU time that has detail, and all that was observed.
SELECT host, sum(detailed) AS part, sum(observed) AS whole
FROM (
    SELECT host, duration_ns AS detailed, 0 AS observed FROM cpu_spans
    WHERE {hosts:Bool} AND {on_victim_host:Bool} AND {begins_inside:Bool}
    UNION ALL SELECT host, 0, window_ns FROM cpu_windows WHERE {windows:Bool} AND {on_victim_host:Bool})
GROUP BY host
