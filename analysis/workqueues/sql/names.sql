SELECT DISTINCT workqueue, function, {named:Bool} AS wanted
FROM (
    SELECT workqueue, function FROM work_windows WHERE {windows:Bool}
    UNION ALL SELECT workqueue, function FROM work_stalls WHERE {windows:Bool})
