-- The spans in which a thread pool had no free worker, the longest first. Its longest piece speaks for each.
WITH toUnixTimestamp64Nano(time) + its_offset_ns AS piece_start,
    its_offset_ns + toInt64(its_ns) AS end_offset_ns,
    arrayCount((started, has_ended, ended) -> started < end_offset_ns AND (NOT has_ended OR ended >= end_offset_ns),
        `workers.started_offset_ns`, `workers.ended`, `workers.ended_offset_ns`) AS alive
SELECT host, run, pool_id, any(pid) AS of_pid, argMax(comm, time) AS of_comm, argMax(pool, time) AS of_pool,
    max(alive) AS of_threads, min(piece_start) AS begins, sum(its_ns) AS whole_ns,
    argMax(its_ongoing, time) AS goes_on,
    argMax((its_percent, toString(its_doing), toString(its_syscall), toString(its_resource), toString(its_holder),
        its_holder_pid, toString(its_user_frames), toString(its_user_locations)), (its_doing != '', its_ns)) AS meanwhile,
    count() OVER () AS found
FROM (SELECT * FROM thread_pool_windows WHERE {windows:Bool} AND {pool_selected:Bool})
ARRAY JOIN `saturations.offset_ns` AS its_offset_ns, `saturations.ns` AS its_ns,
    `saturations.earlier_ns` AS its_earlier_ns, `saturations.ongoing` AS its_ongoing,
    `saturations.percent` AS its_percent, `saturations.doing` AS its_doing,
    `saturations.syscall` AS its_syscall, `saturations.resource` AS its_resource,
    `saturations.holder` AS its_holder, `saturations.holder_pid` AS its_holder_pid,
    `saturations.user_frames` AS its_user_frames, `saturations.user_locations` AS its_user_locations
GROUP BY host, run, pool_id, piece_start - toInt64(its_earlier_ns) - clock_offset_ns
ORDER BY whole_ns DESC, begins, host, pool_id LIMIT {top:UInt64}
