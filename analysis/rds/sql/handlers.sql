-- Where these connections' completions were handled. A pool's workers come and go, so they count as one.
SELECT host, local, peer, tos, transport, toString(its_side) AS side, cpu, irq,
    if(startsWith(its_name, 'kworker/'), 'kworker', toString(its_name)) AS name,
    arraySlice(arraySort(groupUniqArrayIf(tid, tid != 0)), 1, 16) AS tids, sum(samples) AS seen
FROM rds_windows
ARRAY JOIN `handlers.side` AS its_side, `handlers.cpu` AS cpu, `handlers.irq` AS irq, `handlers.tid` AS tid,
    `handlers.name` AS its_name, `handlers.samples` AS samples
WHERE {lanes:Bool} AND samples > 0
    AND (host, local, peer, tos, transport) IN {keys:Array(Tuple(String, String, String, UInt8, String))}
GROUP BY host, local, peer, tos, transport, side, cpu, irq, name ORDER BY side DESC, seen DESC, cpu, name
