SELECT host, run, item, workqueue, function, pool, toString(outcome) AS state, at, wait_ns, held_ns,
    duration_ns, on_cpu_ns, blocked_ns, preempted_ns, thread, tid, comm, rescuer,
    greatest(ifNull(wait_ns, 0), ifNull(duration_ns, 0)) AS longest, count() OVER () AS found
FROM {slow_items:Identifier}
WHERE longest >= {least:UInt64} AND at + toInt64(ifNull(duration_ns, 0)) > {since:Int64}
    AND at - toInt64(ifNull(wait_ns, 0)) < {until:Int64}
ORDER BY longest DESC, host, at, item LIMIT {top:UInt64}
