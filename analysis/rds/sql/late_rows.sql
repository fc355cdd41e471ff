SELECT host, max(window_ns) AS ns FROM rds_windows WHERE {windows:Bool} AND window_ns > {late:UInt64}
GROUP BY host ORDER BY ns DESC
