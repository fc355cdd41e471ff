-- The values of one of these columns among the threads of the range.
SELECT DISTINCT toString({column:Identifier}) AS value
FROM (
    SELECT DISTINCT pid, tid, comm, cgroup FROM thread_windows WHERE {windows:Bool}
    UNION ALL SELECT DISTINCT pid, tid, comm, cgroup FROM thread_lives WHERE {lives:Bool})
WHERE {wanted:Bool} AND NOT ({no_leaders:Bool} AND pid = tid) LIMIT 20000
