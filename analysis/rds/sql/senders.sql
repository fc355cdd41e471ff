SELECT host, pid, comm, sum(sent) AS messages, sum(sent_bytes) AS size, count() OVER () AS found
FROM rds_windows
ARRAY JOIN `senders.pid` AS pid, `senders.comm` AS comm, `senders.count` AS sent,
    `senders.bytes` AS sent_bytes
WHERE {lanes:Bool} GROUP BY host, pid, comm ORDER BY messages DESC, host, pid, comm LIMIT {top:UInt64}
