SELECT host, pid, comm, sum(read) AS messages, sum(read_bytes) AS size, count() OVER () AS found
FROM rds_windows
ARRAY JOIN `receivers.pid` AS pid, `receivers.comm` AS comm, `receivers.count` AS read,
    `receivers.bytes` AS read_bytes
WHERE {lanes:Bool} GROUP BY host, pid, comm ORDER BY messages DESC, host, pid, comm LIMIT {top:UInt64}
