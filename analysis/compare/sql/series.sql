-- One measure, step by step, as a part of a whole. The other measures' tables are not read.
SELECT host, named, intDiv(toUnixTimestamp64Nano(time), {step:Int64}) * {step:Int64} AS step,
    sum(of_part) AS part, sum(of_whole) AS whole
FROM (
    WITH wait_ns + ifNull(irq_ns, 0) AS stolen_ns, {measure:String} = 'blocked' AS of_blocks
    SELECT host, time, '' AS named, if(of_blocks, blocked_ns, stolen_ns) AS of_part,
        run_ns + stolen_ns + of_blocks * blocked_ns AS of_whole
    FROM thread_windows WHERE {measure:String} IN ('stolen', 'blocked') AND {windows:Bool} AND {threads:Bool}
    UNION ALL SELECT host, time, reason, blocked_ns, 0
    FROM stack_windows WHERE {measure:String} = 'reason' AND {windows:Bool} AND {threads:Bool}
    UNION ALL SELECT host, time, '', assumeNotNull(steal_ns), window_ns
    FROM cpu_windows WHERE {measure:String} = 'steal' AND {windows:Bool} AND steal_ns IS NOT NULL
    UNION ALL SELECT host, time, workqueue, wait_ns, arraySum(`waits.count`)
    FROM work_windows WHERE {measure:String} = 'workqueue' AND {windows:Bool})
GROUP BY host, named, step ORDER BY step
