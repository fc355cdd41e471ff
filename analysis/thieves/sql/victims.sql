-- The selected threads' time, by group. A process goes by its leader's name.
SELECT groupUniqArray(host) AS hosts, sum(thread_count) AS threads,
    if({by_name:Bool} AND min(pid) != max(pid), 0, min(pid)) AS a_pid,
    if({by_name:Bool} AND min(tid) != max(tid), 0, min(tid)) AS a_tid,
    argMax(comm, (tid = pid, ran)) AS a_comm, argMax(cgroup, (tid = pid, ran)) AS a_cgroup,
    sum(ran) AS run_ns, sum(interrupted) AS irq_ns, sum(waited) AS wait_ns, sum(blocked) AS blocked_ns,
    sum(all_sleep) AS sleep_ns, sum(lost) AS unknown_ns, sum(switched) AS switches,
    sum(preempted) AS preemptions, sum(migrated) AS migrations, max(longest) AS longest_wait_ns,
    max(has_windows) AS woke, count() OVER () AS found
FROM {thread_totals:Identifier} GROUP BY {group:String}
ORDER BY wait_ns + ifNull(irq_ns, 0) DESC, run_ns DESC, min(host), a_tid, a_comm LIMIT {top:UInt64}
