-- What the senders, and the workers with ksoftirqd, lost on each host, and to whom.
SELECT host, role, sum(waited) AS wait, sum(interrupted) AS irq, max(longest) AS longest_wait,
    max(waited + ifNull(interrupted, 0)) AS most_lost, groupUniqArray(process) AS pids,
    sumMap(thieves.1, thieves.2) AS taken
FROM (
    SELECT host, if(kernel_thread, 'workers', 'senders') AS role, sum(wait_ns) AS waited,
        sum(irq_ns) AS interrupted, max(longest_wait_ns) AS longest, any(pid) AS process,
        sumMap(arrayMap((kind, thief) -> if(thief = '', toString(kind), toString(thief)),
            `thieves.kind`, `thieves.name`), `thieves.ns`) AS thieves
    FROM thread_windows
    WHERE {windows:Bool} AND if(kernel_thread,
        (host, tid) IN {workers:Array(Tuple(String, UInt32))} OR startsWith(comm, 'ksoftirqd/'),
        (host, pid) IN {senders:Array(Tuple(String, UInt32))})
    GROUP BY host, role, run, thread)
GROUP BY host, role
