-- A sleep has no piece in the windows that it spans, so a piece stands for all before it too.
SELECT toString(host) AS of_host, run, toString(thread) AS key, thread, pid, tid, comm, cgroup, state, cpu,
    began, ended, irq_ns, throttled_ns, task_state, syscall, waker_kind, waker_thread, waker_name,
    toUnixTimestamp64Nano(time) - clock_offset_ns - if(state IN ('sleep', 'blocked'), toInt64(earlier_ns), 0)
        AS start,
    toUnixTimestamp64Nano(time) - clock_offset_ns + toInt64(duration_ns) AS end
FROM thread_intervals
WHERE {near:Bool} AND thread IN {keys:Array(UInt64)} AND (state != 'sleep' OR ended != 'none')
