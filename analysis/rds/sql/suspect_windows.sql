-- The latest windows that may be part of a stall.
SELECT host, local, peer, tos, transport, toUnixTimestamp64Nano(time) AS start,
    start + toInt64(window_ns) AS end, queued + unacked AS backlog, {delay:Float64} AS delay_ns,
    {failures:UInt64} AS failed, bytes * 1e9 / window_ns AS byte_rate, send_msg, ib_xmit, send_cqe, queued,
    stuck_ns, connected, reconnects, retransmits, blocked_senders, congested_senders, congested_ns, longest_unread_ns,
    `unread.port`[1] AS unread_port, `errors.name` AS error_names, `errors.count` AS error_counts
FROM rds_windows
WHERE {lanes:Bool} AND (stuck_ns >= {stuck:UInt64} OR backlog >= {deep:UInt64} OR failed > 0 OR reconnects > 0
    OR blocked_senders > 0 OR delay_ns >= {slower_than:UInt64} OR (ib_xmit > 0 AND send_cqe = 0)
    OR congested_ns > 0 OR longest_unread_ns >= {stuck:UInt64}
    OR (queued IS NULL AND send_msg > 0 AND ib_xmit = 0))
ORDER BY time DESC, host, local, peer, tos, transport LIMIT {top:UInt64}
