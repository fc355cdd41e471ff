-- Each window's longest wait and block, joined up across windows. Summaries have no sleeps.
SELECT * FROM (
    WITH toUnixTimestamp64Nano(time) + longest.3 AS origin
    SELECT host, run, thread, argMax(pid, time) AS last_pid, argMax(tid, time) AS last_tid,
        argMax(comm, time) AS last_comm, longest.1 AS state, greatest(min(origin), {start:Int64}) AS begins,
        max(origin + toInt64(longest.2)) - begins AS ns
    FROM thread_windows
    ARRAY JOIN [('wait', longest_wait_ns, longest_wait_offset_ns),
        ('blocked', longest_block_ns, longest_block_offset_ns)] AS longest
    WHERE {victim_windows:Bool} AND longest.2 > 0
    GROUP BY host, run, thread, state, origin - clock_offset_ns ORDER BY ns DESC, begins LIMIT {top:UInt64}
    -- Each shard sends only its longest.
    SETTINGS distributed_group_by_no_merge = 1)
ORDER BY ns DESC, begins LIMIT {top:UInt64}
