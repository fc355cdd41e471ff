-- What one thief took from one thread in one window.
-- A thread's rows sum to its wait_ns + irq_ns in thread_time.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run; thread ids are unique within one host and run
    thread,  -- the victim's id within its run; it survives rename and exec and is never reused
    nullIf(pid, 0) AS pid,  -- the victim's process in the host's initial namespace; null if not recorded
    tid,  -- the victim's tid in the host's initial namespace; 0 in a rollup of several
    comm,  -- the victim's latest name
    cgroup,  -- the victim's latest cgroup path; empty if not recorded
    `thieves.kind` AS kind,  -- task, irq, softirq, wakeup, throttled, other or unknown
    nullIf(`thieves.thread`, 0) AS thief_thread,  -- the thief's thread id; null unless it is one thread
    nullIf(`thieves.pid`, 0) AS thief_pid,  -- its process; null unless it is one thread or the victim's own
    nullIf(`thieves.tid`, 0) AS thief_tid,  -- its tid; null unless it is one thread
    `thieves.name` AS thief_name,  -- its comm or the interrupt's name; for throttled, the cgroup
    `thieves.cgroup` AS thief_cgroup,  -- a task's cgroup; otherwise empty
    `thieves.ns` AS stolen_ns,  -- time taken
    `thieves.count` AS count,  -- times it held the CPU
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM thread_windows
ARRAY JOIN `thieves.kind`, `thieves.thread`, `thieves.pid`, `thieves.tid`, `thieves.name`,
  `thieves.cgroup`, `thieves.ns`, `thieves.count`
