-- User threads that call themselves ksoftirqd or kworker. An imported trace does not say which threads are
-- the kernel's, but those lead their own process in the root cgroup, and no softirq takes time from
-- ksoftirqd.
SELECT DISTINCT host, run, thread FROM thread_windows
WHERE host IN {among:Array(String)} AND {in_range:Bool} AND NOT kernel_thread
    AND match(comm, {kernel_names:String})
    AND (cgroup NOT IN ('', '/') OR (pid != 0 AND pid != tid)
        OR (startsWith(comm, 'ksoftirqd') AND has(`irqs.kind`, 'softirq'))
        OR (host, run) GLOBAL IN (
            SELECT DISTINCT host, run FROM health
            WHERE host IN {among:Array(String)} AND {in_range:Bool} AND source = 'live'))
