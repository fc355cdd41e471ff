-- Each selected thread's latest names, and its time over the range. The windows that it slept through have
-- no row. Their sleep is the part of its life that the collector observed and that no row accounts for.
SELECT host, run, thread, if(has_windows, w.last_pid, s.last_pid) AS pid,
    if(has_windows, w.last_tid, s.last_tid) AS tid, if(has_windows, w.last_comm, s.last_comm) AS comm,
    if(has_windows, w.last_cgroup, s.last_cgroup) AS cgroup, has_windows, 1 AS thread_count, ran, interrupted,
    waited, blocked, if(has_windows, w.is_kernel, s.is_kernel) AS kernel, slept, lost, switched, preempted, migrated, longest,
    greatest(toInt64(slept), life - toInt64(ran + ifNull(interrupted, 0) + waited + blocked + lost))
        AS all_sleep
FROM (
    SELECT host, run, thread, argMax(pid, time) AS last_pid, argMax(tid, time) AS last_tid,
        argMax(comm, time) AS last_comm, argMax(cgroup, time) AS last_cgroup, max({matches:Bool}) AS matched,
        toUInt8(1) AS has_windows, sum(run_ns) AS ran, sum(irq_ns) AS interrupted, sum(wait_ns) AS waited,
        sum(blocked_ns) AS blocked, sum(sleep_ns) AS slept, sum(unknown_ns) AS lost,
        sum(switches) AS switched, sum(preemptions) AS preempted, sum(migrations) AS migrated,
        max(longest_wait_ns) AS longest, max(kernel_thread) AS is_kernel
    FROM thread_windows WHERE {windows:Bool} AND {candidate:Bool} GROUP BY host, run, thread) AS w
FULL JOIN (
    SELECT l.*, arraySum((a, b) -> greatest(0, least(b, died) - greatest(a, born)), opens, closes) AS life
    FROM (
        SELECT host, run, thread, argMax(pid, time) AS last_pid, argMax(tid, time) AS last_tid,
            argMax(comm, time) AS last_comm, argMax(cgroup, time) AS last_cgroup,
            argMax({matches:Bool}, time) AS matched, max(kernel_thread) AS is_kernel,
            min(toUnixTimestamp64Nano(observed_from) - clock_offset_ns) AS born,
            ifNull(min(toUnixTimestamp64Nano(time) - clock_offset_ns + toInt64(exited_after_ns)),
                0x7fffffffffffffff) AS died
        FROM thread_lives WHERE {lives:Bool} AND {candidate:Bool} GROUP BY host, run, thread) AS l
    INNER JOIN {observed_spans:Identifier} AS o USING (host, run)
    WHERE life > 0) AS s USING (host, run, thread)
WHERE if(has_windows, w.matched, s.matched)
