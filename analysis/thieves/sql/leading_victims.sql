-- The hosts of the top victims by name, from a few columns, so that victims.sql need read only those hosts.
SELECT any(host) AS of_host, count() OVER () AS found FROM thread_windows WHERE {victim_windows:Bool}
GROUP BY cityHash64(host) + thread
ORDER BY sum(wait_ns + ifNull(irq_ns, 0)) DESC, sum(run_ns) DESC, of_host LIMIT {top:UInt64}
