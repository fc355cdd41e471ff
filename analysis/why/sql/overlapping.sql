-- The longest of some rows of detail that overlap the wanted spans of their key: a thread, CPU or workqueue.
-- The rows come from one of the files that select `key`, and `start` and `end` on the monotonic clock.
SELECT r.* FROM {rows:Identifier} AS r
ASOF JOIN (
    SELECT s.1 AS host, s.2 AS run, s.3 AS key, s.4 AS opens, s.5 AS closes
    FROM (SELECT arrayJoin({wanted:Array(Tuple(String, UInt64, String, Int64, Int64))}) AS s)
) AS w ON r.of_host = w.host AND r.run = w.run AND r.key = w.key AND r.end > w.opens
WHERE r.start < w.closes ORDER BY r.end - r.start DESC LIMIT {top:UInt64}
