SELECT toString(host) AS of_host, run, toString(assumeNotNull(cpu)) AS key, thread, pid, tid, comm, cgroup,
    {threads:Bool} AS selected,
    toUnixTimestamp64Nano(time) - clock_offset_ns AS start, start + toInt64(duration_ns) AS end
FROM thread_intervals WHERE {near:Bool} AND cpu IN {keys:Array(UInt64)} AND state = 'run'
