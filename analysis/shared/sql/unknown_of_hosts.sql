-- Hosts where one CPU's time, or that of all threads together, is notably unknown. A thread with no name is one
-- that the kernel hides. It is unknown even while it sleeps, and what it takes shows on its CPU.
SELECT DISTINCT host FROM (
    SELECT host, sum(unknown_ns) AS lost, sum(window_ns) AS whole
    FROM cpu_windows WHERE {windows:Bool} GROUP BY host, cpu
    UNION ALL
    SELECT host, sum(unknown_ns) AS lost,
        sum(run_ns + ifNull(irq_ns, 0) + wait_ns + blocked_ns + unknown_ns) AS whole
    FROM thread_windows WHERE {windows:Bool} AND comm != '' GROUP BY host)
WHERE lost > 0 AND lost >= whole * {share:Float64}
