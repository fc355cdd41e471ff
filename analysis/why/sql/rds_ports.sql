-- The congested ports at which senders on these lanes waited, or were refused.
SELECT DISTINCT port FROM rds_windows ARRAY JOIN `blocked.port` AS port, `blocked.congested` AS congested
WHERE {during:Bool} AND (local, peer, tos) IN {lanes:Array(Tuple(String, String, UInt8))} AND congested
