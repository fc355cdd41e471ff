SELECT id, host, toUnixTimestamp64Nano(time) AS first, first + toInt64(duration_ns) AS last, duration_ns,
    missing_ns, cause, name, tid, toUnixTimestamp64Nano(stall_time) AS stalled_at, stall_ns, suppressed,
    pinned, count() OVER () AS found
FROM captures
WHERE {named_hosts:Bool} AND {detail_in_range:Bool}
    AND (empty({ids:Array(String)}) OR id IN {ids:Array(String)})
ORDER BY last DESC, host, id LIMIT {top:UInt64}
