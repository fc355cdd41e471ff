-- What the thieves of one name and cgroup took from the threads of one name and cgroup in one period.
-- The 16 largest tasks have rows, and the rest are folded into the kind other.
SELECT
    host,  -- the host's name
    time,  -- when the period starts, in UTC
    minutes,  -- the period's length: 5 or 60. Choose one, since both hold the same time
    run,  -- the collector run
    comm,  -- the victims' name
    cgroup,  -- their cgroup path; empty if not recorded
    `thieves.kind` AS kind,  -- task, irq, softirq, wakeup, throttled, other or unknown
    `thieves.name` AS thief_name,  -- their comm or the interrupt's name; for throttled, the cgroup
    `thieves.cgroup` AS thief_cgroup,  -- a task's cgroup; otherwise empty
    nullIf(`thieves.pid`, 0) AS thief_pid,  -- their process; null unless it is one
    `thieves.related` AS own,  -- whether they belong to their victim's own program
    `thieves.ns` AS stolen_ns,  -- time taken
    `thieves.count` AS count  -- times that they held the CPU
FROM thread_windows_rollup
ARRAY JOIN `thieves.kind`, `thieves.name`, `thieves.cgroup`, `thieves.pid`, `thieves.related`, `thieves.ns`,
  `thieves.count`
