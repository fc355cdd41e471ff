-- A match in thread_lives is only a candidate: the thread may have been renamed or ended since.
SELECT host, run, thread, 1 AS awake, 0 AS gone FROM thread_windows WHERE {windows:Bool} AND {threads:Bool}
GROUP BY host, run, thread
UNION ALL
SELECT host, run, thread, 0 AS awake,
    ifNull(toUnixTimestamp64Nano(time) + toInt64(exited_after_ns) < {start:Int64}, 0) AS gone
FROM thread_lives WHERE {lives:Bool} AND {threads:Bool}
