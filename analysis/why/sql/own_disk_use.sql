-- As disk_users.sql where threads go by name: only the selected threads' own requests.
SELECT host, run, toUnixTimestamp64Nano(time) AS opens, device, pid, comm, cgroup, kernel_thread, requests,
    flight_ns, 1 AS is_own
FROM disk_windows
WHERE {windows:Bool} AND (host, opens) IN {blocked:Array(Tuple(String, Int64))} AND {on_victim_host:Bool}
    AND ((host, run, comm) IN {names:Array(Tuple(String, UInt64, String))}
        OR (pid != 0 AND (host, run, pid) IN {processes:Array(Tuple(String, UInt64, UInt32))}))
