-- What each probe's stray losses are a share of. A stack is taken at one of the scheduler's events.
SELECT host, arrayJoin(['sched', 'stacks']) AS probe, seen
FROM (SELECT host, sum(events) AS seen FROM health WHERE {health:Bool} GROUP BY host)
UNION ALL
SELECT host, 'irq' AS probe, sum(arraySum(`irqs.count`)) AS seen
FROM cpu_windows WHERE {windows:Bool} AND {of_irqs:Bool} GROUP BY host
UNION ALL
SELECT host, 'workqueues' AS probe, sum(started) AS seen
FROM work_windows WHERE {windows:Bool} AND {of_work:Bool} GROUP BY host
