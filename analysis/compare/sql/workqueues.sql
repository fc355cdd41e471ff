SELECT host, workqueue, sum(wait_ns) AS ns, sum(arraySum(`waits.count`)) AS items FROM work_windows
WHERE {windows:Bool} AND workqueue != '' GROUP BY host, workqueue HAVING items > 0
