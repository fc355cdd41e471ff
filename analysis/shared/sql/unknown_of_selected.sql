-- Hosts where a selected thread's own time, or who took it, is notably unknown.
SELECT DISTINCT host FROM (
    SELECT host, sum(run_ns + ifNull(irq_ns, 0) + wait_ns + blocked_ns + unknown_ns) AS awake,
        sum(unknown_ns + arraySum((ns, kind) -> ns * (kind = 'unknown'), `thieves.ns`, `thieves.kind`)) AS lost
    FROM thread_windows WHERE {victim_windows:Bool} GROUP BY host, run, thread)
WHERE lost > 0 AND (lost >= awake * {share:Float64} OR lost >= {long_ns:UInt64})
