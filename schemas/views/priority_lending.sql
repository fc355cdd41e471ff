-- Priority inheritance changed one thread's priority: a lock's waiter lent its own, or the loan ended.
-- This is detail, so it exists only where detail was shipped.
SELECT
    host,  -- the host's name
    time,  -- when the priority changed, in UTC
    run,  -- the collector run; thread ids are unique within one host and run
    thread,  -- the borrowing thread's id within its run
    nullIf(pid, 0) AS pid,  -- its process in the host's initial namespace; null if not recorded
    tid,  -- its tid in the host's initial namespace
    comm,  -- its latest name
    cgroup,  -- its latest cgroup path; empty if not recorded
    cpu,  -- the CPU that made the change
    old_prio,  -- the kernel's priority before: below 100 real-time, 120 nice 0; null if not recorded
    new_prio,  -- the priority after
    lent,  -- whether new_prio is borrowed; false when the thread is back at its own
    nullIf(lender_thread, 0) AS lender_thread,  -- the lending thread's id; null if none or not known
    nullIf(lender_tid, 0) AS lender_tid,  -- the lending thread's tid; null if none or not recorded
    lender_name  -- the lending thread's name
FROM priority_changes
