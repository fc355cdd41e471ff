-- The windows that were observed between two times, and those whose rows of threads and CPUs are still there.
SELECT
    (SELECT count() FROM health
        WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String}) AS observed,
    (SELECT uniqExact(host, run, time) FROM cpu_windows
        WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String}) AS with_rows
