-- The top thieves of the selected threads, each with the totals of all thieves by kind.
-- A process goes by its leader's name. One number orders by that and by time, at half the cost of a tuple.
WITH toUnixTimestamp64Nano(time) - bitShiftLeft(toInt64(thief_tid != thief_pid AND {by_process:Bool}), 62)
    AS latest
SELECT if({across_hosts:Bool}, min(host), any(host)) AS first_host,
    if({across_hosts:Bool}, uniqExact(host), 1) AS hosts,
    toString(thief_kind) AS kind,
    if({by_name:Bool}, min(thief_pid) * (min(thief_pid) = max(thief_pid)), any(thief_pid)) AS a_pid,
    if({by_name:Bool}, min(thief_tid) * (min(thief_tid) = max(thief_tid)), argMax(thief_tid, time)) AS a_tid,
    if({by_name:Bool}, any(thief_name), argMax(thief_name, latest)) AS a_name,
    if({by_name:Bool}, any(thief_cgroup), argMax(thief_cgroup, latest)) AS a_cgroup,
    sum(thief_ns) AS stolen_ns, sumIf(thief_ns, {own:Bool}) AS own_ns, sum(thief_count) AS count,
    count() OVER () AS found, sum(own_ns * (thief_kind = 'task')) OVER () AS all_own_ns,
    sumMap([toUInt8(thief_kind)], [stolen_ns]) OVER () AS all_ns
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.thread` AS thief_thread, `thieves.pid` AS thief_pid,
    `thieves.tid` AS thief_tid, `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup,
    `thieves.ns` AS thief_ns, `thieves.count` AS thief_count, `thieves.related` AS thief_related
WHERE {victim_windows:Bool} GROUP BY thief_kind, {group:String}
ORDER BY stolen_ns DESC, first_host, a_name, a_tid LIMIT {top:UInt64}
