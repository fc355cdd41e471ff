-- The function that had most of a worker's time on the CPU, if one had.
SELECT host, comm, function, workqueue
FROM (
    SELECT host, comm, function, workqueue, sum(on_cpu_ns) AS ns,
        sum(ns) OVER (PARTITION BY host, comm) AS whole
    FROM work_spans WHERE {on_victim_host:Bool} AND {begins_inside:Bool} AND comm IN {workers:Array(String)}
    GROUP BY host, comm, function, workqueue)
WHERE 2 * ns > whole
