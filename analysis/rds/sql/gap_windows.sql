-- The windows whose longest gap was most unusual for their connection.
WITH transform(concat(host, ' ', local, ' ', peer, ' ', toString(tos), ' ', transport), {names:Array(String)},
    {unusual:Array(UInt64)}, toUInt64(0)) AS unusual_ns
SELECT host, local, peer, tos, transport, toUnixTimestamp64Nano(time) AS start, start + toInt64(window_ns) AS end,
    send_msg, longest_gap_ns, start + longest_gap_offset_ns AS gap_start, `gaps.bucket` AS buckets,
    `gaps.count` AS counts
FROM rds_windows WHERE {lanes:Bool} AND unusual_ns > 0 AND longest_gap_ns >= unusual_ns
ORDER BY longest_gap_ns / unusual_ns DESC, time DESC, host, local, peer, tos, transport LIMIT {top:UInt64}
