SELECT uniqExact(local, peer, tos) AS lanes FROM rds_windows WHERE {lanes:Bool}
