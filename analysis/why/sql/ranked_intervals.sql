-- The selected threads' waits, blocks and sleeps: the longest of each state, or a sample of the last two.
-- An interval's last piece says how long all of it was. A sleep that has not ended has nothing to follow.
SELECT * FROM (
    WITH toUnixTimestamp64Nano(time) + toInt64(duration_ns) AS ends,
        greatest(toUnixTimestamp64Nano(time) - toInt64(earlier_ns), {start:Int64}) AS begins,
        least(ends, {end:Int64}) - begins AS ns,
        (cityHash64(run, thread, begins - clock_offset_ns) % 1000000 + 1) / 1000000 AS draw
    SELECT host, run, thread, pid, tid, comm, state, clock_offset_ns, begins, ends, ns,
        if({sampled:Bool}, ns / draw, toFloat64(ns)) AS rank
    FROM thread_intervals
    WHERE {candidate:Bool} AND time >= {start_time:String} AND time < {to_time:String} AND ns > 0
        AND (state IN ('blocked', 'sleep') OR (state = 'wait' AND NOT {sampled:Bool}))
        AND (ended IN ('switch', 'wakeup') OR (state != 'sleep' AND ends = {end:Int64}))
        AND NOT (state = 'sleep' AND (task_state != 'S' OR syscall IN {chosen:Array(String)}))
        AND NOT (state = 'sleep' AND host IN {resolving_hosts:Array(String)})
    ORDER BY rank DESC, begins, ends DESC LIMIT 1 BY host, run, thread, begins)
ORDER BY rank DESC, begins LIMIT {most:UInt64} BY state
