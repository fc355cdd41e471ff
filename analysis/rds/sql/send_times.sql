SELECT sumResampleArray(0, 256, 1)(`send_times.count`, `send_times.bucket`) AS times FROM rds_windows
WHERE {lanes:Bool}
