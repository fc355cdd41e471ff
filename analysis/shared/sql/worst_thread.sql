-- The selected thread that waited and was blocked longest, and how many there are.
SELECT host, tid, comm, count() OVER () AS found FROM {thread_totals:Identifier}
ORDER BY waited + blocked DESC, host, tid LIMIT 1
