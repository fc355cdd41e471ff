-- The hosts of a fleet's top thieves, and the fleet's totals, so that thieves.sql need read only those hosts.
-- It groups by one number, the host's place above 44 bits of a hash, and that halves the cost: 1.7 s of CPU
-- for both passes against 3.4 s for one, on 1.8 million rows of 1,000 simulated hosts.
WITH bitShiftLeft(transform(toString(host), {ranked_hosts:Array(String)}, {places:Array(UInt64)}, toUInt64(0)),
    44) AS host_bits
SELECT bitShiftRight(key, 44) AS place, any(thief_kind) AS kind, sum(thief_ns) AS stolen_ns,
    sumIf(thief_ns, {own:Bool}) AS own_ns, count() OVER () AS found,
    sum(own_ns * (kind = 'task')) OVER () AS all_own_ns,
    sumMap([toUInt8(kind)], [stolen_ns]) OVER () AS all_ns
FROM thread_windows
ARRAY JOIN `thieves.kind` AS thief_kind, `thieves.thread` AS thief_thread, `thieves.pid` AS thief_pid,
    `thieves.tid` AS thief_tid, `thieves.name` AS thief_name, `thieves.cgroup` AS thief_cgroup,
    `thieves.ns` AS thief_ns, `thieves.related` AS thief_related
WHERE {victim_windows:Bool}
GROUP BY host_bits + bitShiftRight((toUInt8(thief_kind) + {hash:UInt64}) * 0x9e3779b97f4a7c15, 20) AS key
ORDER BY stolen_ns DESC, place LIMIT {top:UInt64}
