-- Hosts where the time of all threads together is notably unknown. A thread with no name is one that the
-- kernel hides. It is unknown even while it sleeps, and what it takes shows on its CPU.
WITH sum(unknown_ns) AS lost, sum(run_ns + ifNull(irq_ns, 0) + wait_ns + blocked_ns + unknown_ns) AS whole
SELECT host FROM thread_windows WHERE {windows:Bool} AND comm != '' GROUP BY host
HAVING lost > 0 AND lost >= whole * {share:Float64}
