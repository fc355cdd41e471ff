-- How one thread spent some spans. It has no rows for the windows that it slept through.
SELECT sum(run_ns) AS ran, sum(wait_ns + ifNull(irq_ns, 0)) AS waited, sum(blocked_ns) AS blocked,
    sum(unknown_ns) AS unknown, toString(argMax(cgroup, time)) AS path,
    toString(argMax(`sleeps.syscall`[indexOf(`sleeps.sleep_ns`, arrayMax(`sleeps.sleep_ns`))], sleep_ns)) AS syscall,
    (SELECT count() FROM cpu_windows WHERE {during:Bool}) > 0 AS is_traced
FROM thread_windows WHERE {during:Bool} AND tid = {thread:UInt32} AND {within_spans:Bool}
