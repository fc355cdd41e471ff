SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, duration_ns, wait_ns, cpu,
    thread, workqueue, function
FROM work_spans WHERE {detail:Bool}
