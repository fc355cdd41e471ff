-- The longest stall in each step, as far as it had got. The keys are those of steps.sql.
SELECT if({by_host:Bool}, host, '') AS of_host, if({by_host:Bool}, '', cgroup) AS of_cgroup,
    if(of_cgroup IN ('', '/') AND NOT {by_host:Bool}, comm, '') AS of_comm,
    intDiv(toUnixTimestamp64Nano(time), {step_length:Int64}) * {step_length:Int64} AS step, max(lost_ns) AS longest,
    argMax(comm, (lost_ns, comm)) AS victim
FROM stall_windows WHERE {windows:Bool} AND {threads:Bool} AND stalled AND lost_ns >= {least:UInt64}
GROUP BY of_host, of_cgroup, of_comm, step
