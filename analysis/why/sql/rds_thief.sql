-- Who took the most from these threads, in the windows in which they had one long wait.
SELECT toString(thief_kind) AS kind, toString(thief_name) AS name, toString(thief_cgroup) AS path,
    {same_program:Bool} AS is_own, sum(thief_ns) AS ns, argMax((thief_pid, thief_tid), thief_ns) AS ids,
    argMax((pid, tid, toString(comm), toString(cgroup)), thief_ns) AS victim
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.pid` AS thief_pid, `thieves.tid` AS thief_tid,
    `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup, `thieves.ns` AS thief_ns,
    `thieves.related` AS thief_related
WHERE {during:Bool} AND longest_wait_ns >= {long_wait:UInt64} AND thief_kind IN ('task', 'irq', 'softirq', 'throttled')
    AND (has({threads:Array(UInt32)}, tid) OR (kernel_thread AND has({daemons:Array(String)}, toString(comm))))
    AND {within_spans:Bool}
GROUP BY kind, name, path, is_own ORDER BY ns DESC, name LIMIT 1
