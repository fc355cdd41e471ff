-- The share of each window's busy time that was stolen, on each CPU or on the host.
SELECT host AS of_host, run AS of_run, toUInt16(cpu * {by_cpu:Bool}) AS place, time AS opens,
    least(1, sum(ifNull(steal_ns, 0)) / greatest(1, sum(window_ns - idle_ns))) AS stolen
FROM cpu_windows WHERE {windows:Bool} AND {on_victim_host:Bool} GROUP BY host, run, place, time
