-- By worker, or by workqueue.
SELECT toString(host) AS of_host, run, toString({by:Identifier}) AS key, thread, workqueue, function, wait_ns,
    toUnixTimestamp64Nano(time) - clock_offset_ns AS start, start + toInt64(assumeNotNull(duration_ns)) AS end
FROM work_spans WHERE {near:Bool} AND key IN {keys:Array(String)} AND duration_ns > 0
