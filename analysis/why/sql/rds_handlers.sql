-- The CPUs that handled these lanes' completions on one side, and the kernel threads that did it.
SELECT cpu, tid, sum(samples) AS seen FROM rds_windows
ARRAY JOIN `handlers.side` AS side, `handlers.cpu` AS cpu, `handlers.tid` AS tid, `handlers.samples` AS samples
WHERE {lately:Bool} AND (local, peer, tos) IN {lanes:Array(Tuple(String, String, UInt8))} AND side = {side:String}
GROUP BY cpu, tid ORDER BY seen DESC, cpu, tid
