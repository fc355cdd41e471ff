-- As thread_totals.sql, where threads go by name. Rollups lack the sleep of windows that a thread slept through.
SELECT a_host AS host, a_run AS run, a_thread AS thread, a_pid AS pid, a_tid AS tid, a_comm AS comm,
    a_cgroup AS cgroup, toUInt8(1) AS has_windows, thread_count, ran, interrupted, waited, blocked, kernel, slept,
    lost, switched, preempted, migrated, longest, toInt64(slept) AS all_sleep
FROM (
    SELECT any(host) AS a_host, any(run) AS a_run, any(thread) AS a_thread,
        if(min(pid) = max(pid), min(pid), 0) AS a_pid,
        if(min(tid) = max(tid), min(tid), 0) AS a_tid, any(comm) AS a_comm, any(cgroup) AS a_cgroup,
        uniqArray(tids) AS thread_count, sum(run_ns) AS ran, sum(irq_ns) AS interrupted,
        sum(wait_ns) AS waited, sum(blocked_ns) AS blocked, sum(sleep_ns) AS slept, sum(unknown_ns) AS lost,
        sum(switches) AS switched, sum(preemptions) AS preempted, sum(migrations) AS migrated,
        max(longest_wait_ns) AS longest, min(kernel_thread) AS kernel
    FROM thread_windows_history WHERE {one_grain:Bool} AND {windows:Bool} AND {candidate:Bool}
    GROUP BY cityHash64(host) + run + thread)
