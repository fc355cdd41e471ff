SELECT DISTINCT host FROM rds_windows
WHERE {windows:Bool} AND transport = 'ib' AND {unattached:Bool} ORDER BY host
