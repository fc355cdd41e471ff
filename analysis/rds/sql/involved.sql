-- The processes that sent on these connections, and the workers that served them.
SELECT host, groupUniqArrayArray(`senders.pid`) AS pids, groupUniqArrayArray(`workers.tid`) AS tids
FROM rds_windows
WHERE {hosts:Bool} AND time >= {from_time:String} AND time < {until_time:String}
    AND (host, local, peer, tos, transport) IN {keys:Array(Tuple(String, String, String, UInt8, String))}
GROUP BY host
