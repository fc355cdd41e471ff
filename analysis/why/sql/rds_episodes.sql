-- For each process, the thread that waited longest in RDS sends without a break.
SELECT host, run, last_pid, tid, min(opens) AS first, max(closes) AS last, sum(ns) AS lost_ns
FROM (
    SELECT *, sum(is_new) OVER (PARTITION BY host, run, tid ORDER BY opens, closes) AS episode
    FROM (
        SELECT *, opens > lagInFrame(closes) OVER (PARTITION BY host, run, tid ORDER BY opens, closes) AS is_new
        FROM (
            SELECT host, run, last_pid, tid, ns, toUnixTimestamp64Nano(time) AS opens,
                opens + toInt64(window_ns) AS closes
            FROM rds_windows ARRAY JOIN `blocked.pid` AS last_pid, `blocked.tid` AS tid, `blocked.ns` AS ns
            WHERE {windows:Bool} AND time >= {from_time:String} AND blocked_ns > 0 AND {tid_listed:Bool}
                AND ({anyone:Bool} OR (host, run, last_pid) IN {senders:Array(Tuple(String, UInt64, UInt32))}))))
GROUP BY host, run, last_pid, tid, episode HAVING lost_ns >= {long_stall:UInt64}
ORDER BY lost_ns DESC, host, tid, first LIMIT 1 BY host, run, last_pid LIMIT {top:UInt64}
