-- The windows whose gaps were most unusual for their connection.
WITH concat(host, ' ', local, ' ', peer, ' ', toString(tos), ' ', transport) AS name,
    transform(name, {names:Array(String)}, arrayEnumerate({names:Array(String)}), toUInt32(0)) AS lane,
    {ranked_gaps:Array(UInt8)} AS ranked,
    arrayMax(arrayMap(n -> ranked[n] - {unusual:Array(Array(UInt8))}[lane][n], arrayEnumerate(ranked))) AS excess
SELECT host, local, peer, tos, transport, toUnixTimestamp64Nano(time) AS start, start + toInt64(window_ns) AS end,
    send_msg, longest_gap_ns, start + longest_gap_offset_ns AS gap_start, `gaps.bucket` AS buckets,
    `gaps.count` AS counts
FROM rds_windows WHERE {lanes:Bool} AND lane > 0 AND excess >= 0
ORDER BY excess DESC, time DESC, host, local, peer, tos, transport LIMIT {top:UInt64}
