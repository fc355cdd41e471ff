-- What the workload lost in each step to each thief, wait reason and holder of what it slept on; and its own time.
WITH intDiv(toUnixTimestamp64Nano(time), {step:Int64}) * {step:Int64} AS step
SELECT step, 'total' AS part, '' AS kind, '' AS name, 0 AS is_own,
    [sum(run_ns), sum(wait_ns), ifNull(sum(irq_ns), 0), sum(blocked_ns)] AS ns
FROM thread_windows WHERE {windows:Bool} AND {threads:Bool} GROUP BY step
UNION ALL
SELECT step, 'thief', toString(thief_kind), toString(thief_name), toUInt8({own:Bool}) AS of_own, [sum(thief_ns)]
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.pid` AS thief_pid, `thieves.tid` AS thief_tid,
    `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup, `thieves.ns` AS thief_ns,
    `thieves.related` AS thief_related
WHERE {windows:Bool} AND {threads:Bool} AND {wanted_thief:Bool} GROUP BY step, thief_kind, thief_name, of_own
UNION ALL
SELECT step, 'blocked', 'blocked', toString(reason), 0, [sum(blocked_ns)]
FROM stack_windows WHERE {windows:Bool} AND {threads:Bool} AND blocked_ns > 0 AND stack != 0 GROUP BY step, reason
UNION ALL
-- A stall counts where it was last seen, and only as far as it lies in the range.
SELECT last_step, 'sleep', toString(of_kind), toString(holder), 0, [sum(ns)]
FROM (
    WITH toUnixTimestamp64Nano(time) + began_offset_ns AS begins
    SELECT max(step) AS last_step, argMax(resource_kind, time) AS of_kind, argMax(name, time) AS holder,
        argMax(toUInt64(lost_ns * least(1, (begins + toInt64(span_ns) - {start:Int64}) / greatest(1, span_ns))),
            time) AS ns
    FROM stall_windows
    WHERE {windows:Bool} AND {threads:Bool} AND stalled AND resource_kind IN {slept_on:Array(String)}
        AND begins + toInt64(span_ns) > {start:Int64}
    GROUP BY host, run, stall)
GROUP BY last_step, of_kind, holder
