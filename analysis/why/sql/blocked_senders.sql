-- The RDS connections on which these processes had a sender blocked.
SELECT local, peer, tos, sum(window_ns * blocked_senders) AS ns,
    multiIf(connected = 0, 'down', congested_senders > 0, 'congested', 'not draining') AS state
FROM rds_windows
WHERE {windows:Bool} AND blocked_senders > 0
    AND arrayExists(pid -> (host, run, pid) IN {senders:Array(Tuple(String, UInt64, UInt32))}, `senders.pid`)
GROUP BY local, peer, tos, state ORDER BY ns DESC
