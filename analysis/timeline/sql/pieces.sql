SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, duration_ns, earlier_ns,
    throttled_ns, began, ended, state, cpu, irq_ns, ifNull(prio, {no_prio:Int32}) AS prio, thread, pid, tid,
    comm, cgroup, task_state, syscall, waker_kind, waker_thread, waker_name, reason, frames, user_frames,
    {threads:Bool} AS selected, startsWith(comm, 'ksoftirqd/')
        AND (host, run, thread) NOT IN {impostors:Array(Tuple(String, UInt64, UInt64))} AS ksoftirqd
FROM (SELECT * FROM thread_intervals WHERE {detail:Bool}) AS pieces
GLOBAL ANY LEFT JOIN (
    SELECT host, run, thread, time, reason, frames, user_frames FROM stack_intervals
    WHERE {detail:Bool} AND NOT woken
) AS stacks USING (host, run, thread, time)
