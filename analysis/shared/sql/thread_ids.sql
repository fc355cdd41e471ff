SELECT (host, run, thread) AS id, max(awake) AS woke FROM {matching_threads:Identifier}
GROUP BY host, run, thread HAVING woke OR NOT max(gone) LIMIT {most:UInt64}
