SELECT host, sum(run_ns) AS ran, sum(wait_ns) AS waited, sum(irq_ns) AS interrupted,
    sum(blocked_ns) AS blocked, sum(sleep_ns) AS slept, sum(unknown_ns) AS unknown,
    sum(migrations) AS migrated
FROM thread_windows WHERE {windows:Bool} AND {threads:Bool} GROUP BY host
