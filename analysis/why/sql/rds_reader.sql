-- The thread whose socket had messages lying on it for most of a span, and the worst windows of that.
SELECT pid, tid, any(its_name) AS name, sum(least(longest, length)) AS lay, 2 * sum(is_stopped) >= count() AS was_stopped,
    arrayMap(window -> (window.2, window.3),
        arraySlice(arrayReverseSort(groupArray((longest, start, start + toInt64(length)))), 1, 100)) AS spans
FROM (
    SELECT pid, tid, toUnixTimestamp64Nano(time) AS start, any(window_ns) AS length, any(comm) AS its_name,
        max(ns) AS longest, max(stopped) AS is_stopped
    FROM rds_windows
    ARRAY JOIN `unread.pid` AS pid, `unread.tid` AS tid, `unread.comm` AS comm, `unread.port` AS port,
        `unread.stopped` AS stopped, `unread.ns` AS ns
    WHERE {during:Bool} AND local IN {addresses:Array(String)} AND pid != 0 AND has({ports:Array(UInt16)}, port)
    GROUP BY pid, tid, start)
GROUP BY pid, tid ORDER BY lay DESC, tid LIMIT 1
