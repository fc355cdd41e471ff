-- The selected threads' thieves by name and cgroup, and the kernel's ksoftirqds and kworkers by host too.
SELECT toString(thief_kind) AS kind, thief_name AS name, thief_cgroup AS path, {own:Bool} AS is_own,
    if(match(thief_name, {kernel_names:String})
        AND (host, run, {thief_identity:UInt64}) NOT IN {impostors:Array(Tuple(String, UInt64, UInt64))},
        host, '') AS kernel_of,
    sum(thief_ns) AS ns,
    if(min((host, run, thief_pid)) = max((host, run, thief_pid)), any(thief_pid), 0) AS only_pid,
    if(min((host, run, thief_tid)) = max((host, run, thief_tid)), any(thief_tid), 0) AS only_tid,
    argMax((host, thief_pid, thief_tid), (thief_pid != 0, thief_ns, host, thief_tid)) AS largest
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.thread` AS thief_thread, `thieves.pid` AS thief_pid,
    `thieves.tid` AS thief_tid, `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup,
    `thieves.ns` AS thief_ns, `thieves.related` AS thief_related
WHERE {victim_windows:Bool} GROUP BY thief_kind, thief_name, thief_cgroup, is_own, kernel_of
