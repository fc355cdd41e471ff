-- Also from the windows' time before the range, where a loan that reaches into it may begin.
SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, thread, cpu,
    ifNull(old_prio, {no_prio:Int32}) AS old_prio, new_prio, lent, lender_thread, lender_name
FROM priority_changes WHERE {hosts:Bool} AND time >= {start_time:String} AND time < {until_time:String}
