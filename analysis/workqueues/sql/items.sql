-- An item has detail only once it ends, so the slow ones that have not are taken from the summaries.
SELECT host, run, toUnixTimestamp64Nano(time) AS at, workqueue, function, pool, high_priority, outcome,
    wait_ns, held_ns, duration_ns, on_cpu_ns, blocked_ns, preempted_ns, thread, tid, comm, rescuer, origin,
    queuer_tid, queuer_comm, [queued_workers, queued_idle, queued_backlog] AS as_queued,
    [started_workers, started_idle, started_backlog] AS as_started,
    [finished_workers, finished_idle, finished_backlog] AS as_finished
FROM work_spans WHERE {near_range:Bool}
UNION ALL
SELECT host, run, at, workqueue, function, pool, high_priority, outcome, wait_ns, held_ns,
    duration_ns, on_cpu_ns, blocked_ns, preempted_ns, thread, tid, comm, rescuer, origin, queuer_tid,
    queuer_comm, [queued_workers, queued_idle, queued_backlog],
    [started_workers, started_idle, started_backlog], [finished_workers, finished_idle, finished_backlog]
FROM {slow_items:Identifier}
WHERE outcome IN ('pending', 'running')
    AND (host, run, item) GLOBAL NOT IN (SELECT host, run, item FROM work_spans WHERE {near_range:Bool})
