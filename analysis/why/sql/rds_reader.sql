-- The thread whose socket had messages lying on it for most of a span.
SELECT pid, tid, any(comm) AS name, sum(least(ns, window_ns)) AS lay, 2 * countIf(stopped) >= count() AS was_stopped
FROM rds_windows
ARRAY JOIN `unread.pid` AS pid, `unread.tid` AS tid, `unread.comm` AS comm, `unread.port` AS port,
    `unread.stopped` AS stopped, `unread.ns` AS ns
WHERE {during:Bool} AND local IN {addresses:Array(String)} AND pid != 0 AND has({ports:Array(UInt16)}, port)
GROUP BY pid, tid ORDER BY lay DESC, tid LIMIT 1
