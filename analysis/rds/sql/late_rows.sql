SELECT host, max({longest_window:UInt64}) AS ns FROM rds_windows
WHERE {windows:Bool} AND {longest_window:UInt64} > {late:UInt64} GROUP BY host ORDER BY ns DESC
