-- The gaps of the connections that have had some of a millisecond, in the range and the time before it.
-- Three buckets up is about 1.5 times as long.
WITH {ranked_gaps:Array(UInt8)} AS ranked
SELECT host, local, peer, tos, transport, sum(window_ns) AS ns, sum(send_msg) AS messages,
    sumMap(`gaps.bucket`, `gaps.count`) AS lengths,
    arrayMap(usual -> greatest({shortest:UInt8}, usual + 3), quantileExactLowForEach(0.25)(ranked)) AS unusual
FROM rds_windows
WHERE host IN {suspects:Array(String)} AND time >= {from_time:String} AND time < {until_time:String}
    AND longest_gap_ns IS NOT NULL AND (send_msg > 0 OR gap_ns > 0)
GROUP BY host, local, peer, tos, transport
HAVING arrayExists((most, least) -> most >= least, maxForEach(ranked), unusual)
