-- The time that one thread spent off the CPU in one kernel stack in one window.
-- A thread's rows sum to its blocked_ns in thread_time; other states are here as far as --stacks asks.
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
    state,  -- how it left the CPU: blocked, sleep or preempted
    syscall,  -- the system call that it was in; empty if in none, ? if not recorded
    nullIf(w.stack, 0) AS stack,  -- a hash of the frames, the same on every host; null if there is no stack
    reason,  -- what it waited for, judged from the frames; or `no stack: ` and why
    arrayFilter(f -> f != '', splitByChar(';', w.frames)) AS frames,  -- kernel functions, innermost first
    arrayFilter(f -> f != '', splitByChar(';', w.sites)) AS sites,  -- the same as `symbol+offset [module]`
    count,  -- times it left the CPU here in the window
    blocked_ns + sleep_ns + wait_ns AS off_cpu_ns,  -- from leaving the CPU until it ran again
    blocked_ns,  -- the part of that in uninterruptible sleep
    sleep_ns,  -- the part in any other sleep
    wait_ns,  -- the part runnable: after the preemption, or from the wake-up until it ran
    longest_ns,  -- the longest absence that reaches into the window, from its start
    arrayFilter(f -> f != '', splitByChar(';', w.user_frames)) AS user_frames,  -- the program's functions, innermost first; empty without --stacks user
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM stack_windows AS w
