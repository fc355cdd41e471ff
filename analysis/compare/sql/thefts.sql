-- The workload's thieves on these hosts. `kept_ns` leaves out what they took from the spared programs.
WITH {none_spared:Bool} OR (host, comm) NOT IN {spared:Array(Tuple(String, String))} AS kept
SELECT host, toString(thief_kind) AS kind, thief_name AS name, thief_cgroup AS place, {own:Bool} AS is_own,
    sum(thief_ns) AS ns, sumIf(thief_ns, kept) AS kept_ns
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.pid` AS thief_pid, `thieves.tid` AS thief_tid,
    `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup, `thieves.ns` AS thief_ns,
    `thieves.related` AS thief_related
WHERE {windows:Bool} AND {threads:Bool}
GROUP BY host, thief_kind, thief_name, thief_cgroup, is_own ORDER BY host, name, place, kind, is_own
