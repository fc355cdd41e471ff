-- One thread in one window, its time split with nothing left over.
-- A thread that slept through the window has no row.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run; thread ids are unique within one host and run
    thread,  -- the thread's id within its run; it survives rename and exec and is never reused
    nullIf(pid, 0) AS pid,  -- the thread's process in the host's initial namespace; null if not recorded
    tid,  -- the thread's tid in the host's initial namespace; 0 in a rollup of several
    comm,  -- the thread's latest name
    cgroup,  -- the thread's latest cgroup path; empty if not recorded
    kernel_thread,  -- whether it is a kernel thread
    run_ns,  -- on a CPU, less measured interrupts
    irq_ns,  -- on a CPU while an interrupt ran; null if not measured
    wait_ns,  -- runnable but off the CPU
    blocked_ns,  -- in uninterruptible sleep
    sleep_ns,  -- in any other sleep
    unknown_ns,  -- events were lost or not reported
    switches,  -- times it left a CPU
    preemptions,  -- those of the switches after which it was still runnable
    migrations,  -- moves to another CPU; null if not measured
    longest_wait_ns,  -- the longest wait that reaches into the window, from its start
    if(longest_wait_ns = 0, NULL, addNanoseconds(time, longest_wait_offset_ns))
    AS longest_wait_time,  -- when that wait began; null if there was none
    longest_block_ns,  -- the longest uninterruptible sleep that reaches into the window, from its start
    if(longest_block_ns = 0, NULL, addNanoseconds(time, longest_block_offset_ns))
    AS longest_block_time,  -- when that sleep began; null if there was none
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM thread_windows
