-- The user stacks that stall records have, each with its thread and its stall's span.
SELECT host, run, toUnixTimestamp64Nano(time) + began_offset_ns AS start, clock_offset_ns AS offset,
    span_ns AS duration_ns, step.1 AS step_tid, step.2 AS doing, step.3 AS call, step.4 AS user_frames
FROM (SELECT * FROM stall_windows
      WHERE {hosts:Bool} AND time >= {start_time:String} AND time < {to_time:String}
      ORDER BY toUnixTimestamp64Nano(time) - clock_offset_ns DESC LIMIT 1 BY host, run, stall)
ARRAY JOIN arrayZip(`steps.tid`, `steps.doing`, `steps.syscall`, `steps.user_frames`) AS step
WHERE user_frames != '' AND start < {until:Int64}
