-- One pool of an application's threads in one window. The four times sum to its workers' lives.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run
    pool_id,  -- the pool's id within its run
    pid,  -- its process
    comm,  -- that process's name
    cgroup,  -- that process's cgroup path; empty if not recorded
    pool,  -- its threads' name, without their numbers
    found_by,  -- stack, sharing or io_uring
    threads,  -- the most at once
    arraySum(`workers.started`) AS started,  -- threads that started
    arraySum(`workers.ended`) AS ended,  -- threads that exited
    running_ns,  -- the workers' time on a CPU, or waiting for one
    blocked_ns,  -- in any sleep but a wait for work
    parked_ns,  -- waiting for work
    unknown_ns,  -- not observed
    wakeups,  -- times that a parked worker was woken and got a CPU
    wakeup_ns,  -- the summed times from those wake-ups until it ran
    max_wakeup_ns,  -- the longest of those
    if(observed, arraySum(`saturations.ns`), NULL) AS saturated_ns  -- the spans of at least --stall-threshold with no free worker; null if not known
FROM thread_pool_windows WHERE pool != ''
