-- The threads of one name and cgroup in one period. Windows that a thread slept through are left out.
SELECT
    host,  -- the host's name
    time,  -- when the period starts, in UTC
    minutes,  -- the period's length: 5 or 60. Choose one, since both hold the same time
    run,  -- the collector run
    comm,  -- the threads' name
    cgroup,  -- their cgroup path; empty if not recorded
    kernel_thread,  -- whether they are kernel threads
    pids,  -- their processes, up to 1,000
    tids,  -- their tids, up to 1,000
    run_ns,  -- on a CPU, less measured interrupts
    irq_ns,  -- on a CPU while an interrupt ran; null if not measured
    wait_ns,  -- runnable but off the CPU
    blocked_ns,  -- in uninterruptible sleep
    sleep_ns,  -- in any other sleep
    unknown_ns,  -- events were lost or not reported
    switches,  -- times that they left a CPU
    preemptions,  -- those of the switches after which they were still runnable
    migrations,  -- moves to another CPU; null if not measured
    longest_wait_ns,  -- the longest wait that reaches into the period, from its start
    if(longest_wait_ns = 0, NULL, addNanoseconds(time, longest_wait_offset_ns))
    AS longest_wait_time,  -- when that wait began; null if there was none
    longest_block_ns,  -- the same for uninterruptible sleep
    if(longest_block_ns = 0, NULL, addNanoseconds(time, longest_block_offset_ns))
    AS longest_block_time,  -- when that sleep began; null if there was none
    arrayMap(b -> toUInt64(ceil((4 + b % 4) * exp2(intDiv(b, 4)) / 4)), `waits.bucket`)
    AS wait_from_ns,  -- where each bucket of their waits' histogram begins; it is at most a quarter wide
    `waits.count` AS wait_count  -- how many waits fell into each
FROM thread_windows_rollup
