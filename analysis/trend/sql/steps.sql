-- The steps of each host, or each cgroup, or in the root cgroup each name. The workload lost the most in its step.
SELECT of_host, of_cgroup, of_comm, groupArray((step, stolen, runnable, blocked, workload, most)) AS steps,
    count() OVER () AS found
FROM (
    SELECT of_host, of_cgroup, if(of_cgroup IN ('', '/') AND NOT {by_host:Bool}, comm, '') AS of_comm, step,
        sum(its_stolen) AS stolen, sum(its_runnable) AS runnable, sum(its_blocked) AS blocked,
        argMax(comm, (its_stolen, comm)) AS workload, max(its_stolen) AS most
    FROM (
        SELECT if({by_host:Bool}, host, '') AS of_host, if({by_host:Bool}, '', cgroup) AS of_cgroup, comm,
            intDiv(toUnixTimestamp64Nano(time), {step_length:Int64}) * {step_length:Int64} AS step,
            sum(wait_ns + ifNull(irq_ns, 0)) AS its_stolen, sum(run_ns) + its_stolen AS its_runnable,
            sum(blocked_ns) AS its_blocked
        FROM thread_windows WHERE {windows:Bool} AND {threads:Bool} GROUP BY of_host, of_cgroup, comm, step)
    GROUP BY of_host, of_cgroup, of_comm, step)
GROUP BY of_host, of_cgroup, of_comm
ORDER BY sum(stolen) + sum(blocked) DESC, of_host, of_cgroup, of_comm LIMIT {most_rows:UInt64}
