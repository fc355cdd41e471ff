-- Each window's steal, spread evenly over its busy time: on each CPU if there is detail, else on the host.
SELECT sum(r.ns * c.stolen) AS ns
FROM (
    SELECT host, run, toUInt16(assumeNotNull(cpu)) AS place, time,
        toInt64(duration_ns - ifNull(irq_ns, 0)) AS ns
    FROM thread_intervals WHERE {by_cpu:Bool} AND {victim:Bool} AND {begins_inside:Bool} AND state = 'run'
    UNION ALL SELECT host, run, 0, time, toInt64(run_ns) FROM thread_windows
    WHERE NOT {by_cpu:Bool} AND {victim_windows:Bool}) AS r
ASOF JOIN (
    SELECT host, run, toUInt16(cpu * {by_cpu:Bool}) AS place, time,
        least(1, sum(ifNull(steal_ns, 0)) / greatest(1, sum(window_ns - idle_ns))) AS stolen
    FROM cpu_windows WHERE {windows:Bool} AND {on_victim_host:Bool} GROUP BY host, run, place, time
) AS c ON r.host = c.host AND r.run = c.run AND r.place = c.place AND r.time >= c.time
