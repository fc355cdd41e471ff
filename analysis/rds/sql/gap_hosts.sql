-- The hosts whose gaps could make a finding. On a healthy fabric there are none, and no past need be read.
SELECT DISTINCT host FROM rds_windows WHERE {lanes:Bool} AND longest_gap_ns >= {shortest_ns:UInt64}
GROUP BY host, local, peer, tos, transport HAVING sum(gap_ns) >= {slower_than:UInt64}
