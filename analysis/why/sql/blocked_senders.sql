-- The RDS connections on which these processes had a sender blocked. Older rows have only a window's end.
WITH arraySum((pid, ns) -> ns * ((host, run, pid) IN {senders:Array(Tuple(String, UInt64, UInt32))}),
        `blocked.pid`, `blocked.ns`) AS listed_ns,
    if(blocked_ns IS NULL, window_ns * blocked_senders, listed_ns) AS waited
SELECT host, local, peer, tos, sum(waited) AS ns, min(toUnixTimestamp64Nano(time)) AS first,
    max(toUnixTimestamp64Nano(time) + toInt64(window_ns)) AS last,
    multiIf(connected = 0, 'down', congested_senders > 0 OR 2 * congested_ns > blocked_ns, 'congested',
        'not draining') AS state
FROM rds_windows
WHERE {windows:Bool} AND (blocked_senders > 0 OR blocked_ns > 0) AND waited > 0
    AND arrayExists(pid -> (host, run, pid) IN {senders:Array(Tuple(String, UInt64, UInt32))},
        arrayConcat(`senders.pid`, `blocked.pid`))
GROUP BY host, local, peer, tos, state ORDER BY ns DESC, host, local, peer, tos, state
