-- As episodes.sql, from what rollups keep: each period's worst threads, from their first stalled window to
-- their last. So an episode here may have good windows within it.
SELECT host, run, of_thread AS thread, identity, last_pid, last_tid, last_tid AS tid, worst.1 AS lost_ns, worst.2 AS first,
    worst.3 AS last, count() OVER () AS found
FROM (
    WITH arraySort(groupArray((its_first, its_last, its_lost_ns))) AS spans,
        arraySplit((span, end_before) -> span.1 > end_before, spans, arrayShiftRight(spans.2, 1)) AS unbroken
    SELECT host, run, its_thread AS of_thread, max({identity:UInt64}) AS identity, max(its_pid) AS last_pid,
        max(its_tid) AS last_tid,
        arrayMax(arrayMap(each -> (toInt64(arraySum(each.3)), each[1].1, arrayMax(each.2)), unbroken)) AS worst
    FROM thread_windows_history
    ARRAY JOIN `stalled.thread` AS its_thread, `stalled.pid` AS its_pid, `stalled.tid` AS its_tid,
        `stalled.lost_ns` AS its_lost_ns, `stalled.first` AS its_first, `stalled.last` AS its_last
    WHERE {one_grain:Bool} AND {victim_windows:Bool}
    GROUP BY host, run, its_thread HAVING worst.1 >= {long_stall:UInt64}
    ORDER BY worst.1 DESC, host, last_tid LIMIT 1 BY host, run, last_pid, if(last_pid = 0, of_thread, 0))
ORDER BY lost_ns DESC, host, last_tid, first LIMIT {top:UInt64}
