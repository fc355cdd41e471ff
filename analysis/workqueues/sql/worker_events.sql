-- What the scheduler did with each worker, and the item that it was inside.
WITH i.begins < r.ends AS inside
SELECT i.host AS host, i.run AS run, 6 AS step, e.1 AS event, e.2 AS ns, tid, comm, waker_name,
    if(inside, r.workqueue, '') AS workqueue, if(inside, r.function, '') AS function,
    if(inside, r.pool, '') AS pool
FROM (
    SELECT host, run, thread, tid, comm, toUnixTimestamp64Nano(time) AS begins, duration_ns, state, began,
        ended, task_state, waker_name
    FROM thread_intervals
    WHERE {hosts:Bool} AND time >= {start_time:String} AND time < {until_time:String}
        AND ({is_worker:Bool}
            OR (host, run, thread) GLOBAL IN (SELECT host, run, thread FROM {items:Identifier}))) AS i
ASOF LEFT JOIN (
    SELECT host, run, thread, at, at + toInt64(assumeNotNull(duration_ns)) AS ends, workqueue, function, pool
    FROM {items:Identifier} WHERE thread != 0
) AS r ON i.host = r.host AND i.run = r.run AND i.thread = r.thread AND i.begins >= r.at
ARRAY JOIN [
    (multiIf(began = 'fork', 'created', began = 'wakeup', 'woken', began = 'preempt' AND inside, 'preempted',
        began != 'switch', '', state = 'run', if(inside, 'resumed', ''), state = 'unknown', '',
        inside OR task_state != 'I', 'blocked', 'parked'), i.begins),
    (if(ended = 'exit', 'exited', ''), i.begins + toInt64(duration_ns))] AS e
WHERE event != '' AND {event_in_range:Bool} AND ({all_names:Bool} OR inside)
