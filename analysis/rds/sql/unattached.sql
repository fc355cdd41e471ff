SELECT DISTINCT host FROM rds_windows
WHERE {windows:Bool} AND transport = 'ib' AND (ib_xmit IS NULL OR send_cqe IS NULL) ORDER BY host
