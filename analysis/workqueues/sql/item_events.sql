WITH at - toInt64(ifNull(wait_ns, 0)) AS queued_at, ifNull(held_ns, 0) > 0 AS was_held,
    multiIf(step < 3, as_queued, step = 4, as_started, step = 5, as_finished, []) AS counts
SELECT host, run, e.1 AS step, e.2 AS event, e.3 AS ns, workqueue, function, pool, high_priority, wait_ns,
    held_ns, duration_ns, on_cpu_ns, blocked_ns, preempted_ns, tid, comm, toString(origin) AS queued_by,
    queuer_tid, queuer_comm, counts[1] AS workers, counts[2] AS idle, counts[3] AS backlog
FROM {items:Identifier}
ARRAY JOIN [
    (1, 'queued', queued_at, wait_ns IS NOT NULL),
    (2, 'held', queued_at, was_held),
    (3, 'activated', queued_at + toInt64(ifNull(held_ns, 0)), was_held AND ifNull(held_ns < wait_ns, 0)),
    (4, if(rescuer, 'rescued', 'started'), at, duration_ns IS NOT NULL),
    (5, toString(outcome), at + toInt64(ifNull(duration_ns, 0)), outcome NOT IN ('pending', 'running'))] AS e
WHERE e.4 AND {event_in_range:Bool}
