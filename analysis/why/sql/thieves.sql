-- The selected threads' thieves by name and cgroup, and the kernel's ksoftirqds and kworkers by host too.
-- The inner query has a row for every theft, so it deals only in numbers.
SELECT toString(of_kind) AS kind, of_name AS name, of_cgroup AS path, is_own,
    if(match(of_name, {kernel_names:String})
        AND (of_host, of_run, of_identity) NOT IN {impostors:Array(Tuple(String, UInt64, UInt64))}, of_host, '')
        AS kernel_of,
    sum(taken) AS ns,
    if(min((of_host, of_run, of_pid)) = max((of_host, of_run, of_pid)), any(of_pid), 0) AS only_pid,
    if(min((of_host, of_run, of_tid)) = max((of_host, of_run, of_tid)), any(of_tid), 0) AS only_tid,
    argMax((of_host, of_pid, of_tid), (of_pid != 0, most, of_host, of_tid)) AS largest
FROM (
    WITH toUInt8({own:Bool}) AS own_bit
    SELECT any(host) AS of_host, any(run) AS of_run, any(thief_kind) AS of_kind, any(thief_name) AS of_name,
        any(thief_cgroup) AS of_cgroup, any({thief_identity:UInt64}) AS of_identity, any(thief_pid) AS of_pid,
        any(thief_tid) AS of_tid, any(own_bit) AS is_own, sum(thief_ns) AS taken, max(thief_ns) AS most
    FROM thread_windows
    ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.thread` AS thief_thread, `thieves.pid` AS thief_pid,
        `thieves.tid` AS thief_tid, `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup,
        `thieves.ns` AS thief_ns, `thieves.related` AS thief_related
    WHERE {victim_windows:Bool}
    GROUP BY cityHash64(host) + intHash64(run) + 3 * cityHash64(thief_name) + 5 * cityHash64(thief_cgroup)
        + 7 * {thief_identity:UInt64},
        bitShiftLeft(toUInt64(thief_pid), 36) + bitShiftLeft(toUInt64(thief_tid), 4)
            + 2 * toUInt8(thief_kind) + own_bit)
GROUP BY of_kind, of_name, of_cgroup, is_own, kernel_of
