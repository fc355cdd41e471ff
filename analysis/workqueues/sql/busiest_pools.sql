SELECT host, toUnixTimestamp64Nano(time) AS start, window_ns, pool, started, max_backlog, max_held, max_busy,
    max_workers, min_idle, created, exited
FROM pool_windows WHERE {windows:Bool}
ORDER BY max_backlog DESC, created + exited DESC, started DESC, time, host, pool LIMIT {top:UInt64}
