-- Unbroken series of stalled windows, those that lost the most first, and only the worst of each process.
SELECT host, run, thread, last_pid, last_tid, last_tid AS tid, first, last, lost_ns, count() OVER () AS found
FROM (
    SELECT host, run, thread, worst.1 AS lost_ns, -worst.2 AS first, worst.3 AS last, worst.4 AS last_pid,
        worst.5 AS last_tid
    FROM (
        WITH toInt64(blocked_ns + arraySum((ns, kind) -> if(kind IN ('wakeup', 'unknown'), 0, ns),
                `thieves.ns`, `thieves.kind`)) AS lost,
            toUnixTimestamp64Nano(time) AS opens,
            arraySort(groupArray((opens - clock_offset_ns, toInt64(window_ns), opens, lost, pid, tid))) AS windows,
            arraySplit((each, start, length) -> each.1 != start + length,
                windows, arrayShiftRight(windows.1, 1), arrayShiftRight(windows.2, 1)) AS unbroken
        SELECT host, run, thread, arrayMax(arrayMap(each -> (arraySum(each.4), -each[1].3, each[-1].3 + each[-1].2,
            each[-1].5, each[-1].6), unbroken)) AS worst
        FROM thread_windows
        -- The rule of `is_stall`, for one window; and a long interval counts in a window of any length.
        WHERE {victim_windows:Bool} AND lost > 0
            AND (lost >= greatest({of_wanted:Float64} * (lost + run_ns), {of_elapsed:Float64} * window_ns)
                OR greatest(longest_wait_ns, longest_block_ns) >= {long_stall:UInt64})
        GROUP BY host, run, thread HAVING worst.1 >= {long_stall:UInt64}
        -- Each shard sends a thread's worst, and not its windows.
        SETTINGS distributed_group_by_no_merge = 1)
    ORDER BY lost_ns DESC, host, last_tid, first LIMIT 1 BY host, run, last_pid, if(last_pid = 0, thread, 0))
ORDER BY lost_ns DESC, host, last_tid, first LIMIT {top:UInt64}
