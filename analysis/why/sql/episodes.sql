-- Unbroken series of stalled windows, those that lost the most first, and only the worst of each process.
SELECT *, last_tid AS tid, count() OVER () AS found
FROM (
    SELECT host, run, thread, argMax(pid, opens) AS last_pid, argMax(tid, opens) AS last_tid,
        min(opens) AS first, max(closes) AS last, sum(lost) AS lost_ns
    FROM (
        WITH toInt64(blocked_ns + arraySum((ns, kind) -> if(kind IN ('wakeup', 'unknown'), 0, ns),
            `thieves.ns`, `thieves.kind`)) AS lost
        SELECT host, run, thread, pid, tid, toUnixTimestamp64Nano(time) AS opens,
            opens + toInt64(window_ns) AS closes, lost,
            opens - clock_offset_ns - sum(toInt64(window_ns)) OVER earlier + toInt64(window_ns) AS gaps
        FROM thread_windows
        -- The rule of `is_stall`, for one window; and a long interval counts in a window of any length.
        WHERE {victim_windows:Bool} AND lost > 0
            AND (lost >= greatest({of_wanted:Float64} * (lost + run_ns), {of_elapsed:Float64} * window_ns)
                OR greatest(longest_wait_ns, longest_block_ns) >= {long_stall:UInt64})
        WINDOW earlier AS (PARTITION BY host, run, thread ORDER BY time ROWS UNBOUNDED PRECEDING))
    GROUP BY host, run, thread, gaps HAVING lost_ns >= {long_stall:UInt64}
    ORDER BY lost_ns DESC, host, last_tid, first LIMIT 1 BY host, run, last_pid, if(last_pid = 0, thread, 0))
ORDER BY lost_ns DESC, host, last_tid, first LIMIT {top:UInt64}
