-- Each worker of the selected pools, with when it was seen to start and to exit.
WITH toUnixTimestamp64Nano(time) AS begins
SELECT host, run, pool_id, its_thread AS thread, any(its_tid) AS tid, any(pid) AS of_pid,
    argMax(toString(its_comm), time) AS of_comm, argMax(toString(pool), time) AS of_pool,
    any(toString(syscall)) AS call, groupBitOr(sleep_kinds) AS kinds,
    maxIf(begins + its_start, its_started) AS started_at, maxIf(begins + its_end, its_ended) AS ended_at,
    argMin(its_parked, time) > 0 AS has_parked
FROM (SELECT * FROM thread_pool_windows WHERE {pool_windows:Bool})
ARRAY JOIN `workers.thread` AS its_thread, `workers.tid` AS its_tid, `workers.comm` AS its_comm,
    `workers.started` AS its_started, `workers.started_offset_ns` AS its_start, `workers.ended` AS its_ended,
    `workers.ended_offset_ns` AS its_end, `workers.parked_ns` AS its_parked
GROUP BY host, run, pool_id, its_thread ORDER BY started_at, host, run, thread LIMIT {most:UInt64}
