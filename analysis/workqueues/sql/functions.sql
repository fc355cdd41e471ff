SELECT host, workqueue, function, sum(started) AS all_count, sum(wait_ns) AS all_wait_ns,
    sum(run_ns) AS all_run_ns, sum(queued) AS all_queued, sum(held) AS all_held,
    sum(cancelled) AS all_cancelled, sum(rescued) AS all_rescued, sum(on_cpu_ns) AS all_on_cpu_ns,
    sum(blocked_ns) AS all_blocked_ns, sum(preempted_ns) AS all_preempted_ns,
    max(max_wait_ns) AS all_max_wait_ns, max(max_run_ns) AS all_max_run_ns, count() OVER () AS found,
    sumResampleArray(0, 256, 1)(`waits.count`, `waits.bucket`) AS wait_counts,
    sumResampleArray(0, 256, 1)(`runs.count`, `runs.bucket`) AS run_counts
FROM work_windows WHERE {named_windows:Bool} GROUP BY host, workqueue, function
ORDER BY all_wait_ns + all_run_ns DESC, host, workqueue, function LIMIT {top:UInt64}
