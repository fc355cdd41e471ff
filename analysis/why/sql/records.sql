-- The selected threads' stalls that overlap the range, each as its latest row has it. That may be a later one.
-- They are chosen by a few columns first: sorting whole rows takes seven times as long. Only the stalls of the
-- 100,000 worst rows are looked at, which bounds the memory.
WITH toUnixTimestamp64Nano(time) + began_offset_ns AS begins
SELECT *, begins, {identity:UInt64} AS identity FROM stall_windows
WHERE {hosts:Bool} AND time >= {start_time:String} AND time < {to_time:String}
    AND (host, time, run, clock_offset_ns, stall) GLOBAL IN (
        SELECT host, time, run, clock_offset_ns, stall FROM (
            SELECT host, time, run, clock_offset_ns, stall, pid, relation, name, lost_ns,
                stalled OR connection != 0 AS matters, begins + toInt64(span_ns) AS ends
            FROM stall_windows
            WHERE {hosts:Bool} AND time >= {start_time:String} AND time < {to_time:String}
                AND begins < {until:Int64} AND (host, run, stall) GLOBAL IN (
                    SELECT host, run, stall FROM stall_windows
                    WHERE {hosts:Bool} AND {candidate:Bool} AND time >= {start_time:String}
                        AND time < {to_time:String} AND begins < {until:Int64}
                    ORDER BY stalled OR connection != 0 DESC, lost_ns DESC, time, host, stall LIMIT 100000)
            ORDER BY toUnixTimestamp64Nano(time) - clock_offset_ns DESC LIMIT 1 BY host, run, stall)
        WHERE ends > {host_since:Int64}
        ORDER BY matters DESC, lost_ns DESC, host, run, stall
        LIMIT {each:UInt64} BY host, run, pid, relation, name LIMIT {most:UInt64})
ORDER BY stalled OR connection != 0 DESC, lost_ns DESC, host, run, stall
