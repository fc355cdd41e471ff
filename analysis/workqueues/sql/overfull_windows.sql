SELECT count() AS windows FROM (
    SELECT 1 FROM work_stalls WHERE {windows:Bool} GROUP BY host, run, time HAVING any(slow_items) > count())
