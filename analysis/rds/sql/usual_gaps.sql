-- The gaps of the connections that have had some of a millisecond, in the range and the time before it.
SELECT host, local, peer, tos, transport, sum(window_ns) AS ns, sum(send_msg) AS messages,
    sumMap(`gaps.bucket`, `gaps.count`) AS lengths,
    greatest({shortest:UInt64}, intDiv(3 * quantileExactLow(0.25)(assumeNotNull(longest_gap_ns)), 2)) AS unusual_ns
FROM rds_windows
WHERE host IN {suspects:Array(String)} AND time >= {from_time:String} AND time < {until_time:String}
    AND longest_gap_ns IS NOT NULL AND (send_msg > 0 OR gap_ns > 0)
GROUP BY host, local, peer, tos, transport
HAVING max(longest_gap_ns) >= unusual_ns
