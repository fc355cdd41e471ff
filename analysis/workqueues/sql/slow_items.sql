-- The latest row of each slow item, with `at` for when it left the queue.
SELECT *, toUnixTimestamp64Nano(time) + offset_ns AS at FROM work_stalls WHERE {reported:Bool}
ORDER BY time DESC LIMIT 1 BY host, run, item
