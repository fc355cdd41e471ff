SELECT host, comm, sum(run_ns) AS ran, sum(run_ns + wait_ns + ifNull(irq_ns, 0)) AS runnable
FROM thread_windows WHERE {windows:Bool} GROUP BY host, comm
