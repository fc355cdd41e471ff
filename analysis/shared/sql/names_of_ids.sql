-- What rollups have left of the threads with these ids: the names that they went by.
SELECT comm, cgroup FROM thread_windows_history
WHERE {one_grain:Bool} AND {windows:Bool}
    AND (empty({pids:Array(UInt32)}) OR hasAny(pids, {pids:Array(UInt32)}))
    AND (empty({tids:Array(UInt32)}) OR hasAny(tids, {tids:Array(UInt32)}))
GROUP BY comm, cgroup ORDER BY sum(run_ns + wait_ns) DESC, comm, cgroup LIMIT 3
