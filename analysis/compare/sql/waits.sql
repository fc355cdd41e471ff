SELECT host, sumResampleArray(0, 256, 1)(`waits.count`, `waits.bucket`) AS counts FROM thread_windows
WHERE {windows:Bool} AND {threads:Bool} GROUP BY host
