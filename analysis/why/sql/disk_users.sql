-- Whose requests the disks held in these windows. A victim's forked siblings are its own.
WITH victims AS (
    SELECT DISTINCT host, run, pid, comm, if(family = 0, pid, family) AS root FROM thread_windows
    WHERE {victim_windows:Bool})
SELECT host, run, toUnixTimestamp64Nano(time) AS opens, device, pid, comm, cgroup, kernel_thread, requests,
    flight_ns,
    (host, run, pid) GLOBAL IN (
        SELECT DISTINCT host, run, pid FROM thread_windows
        WHERE {windows:Bool} AND {on_victim_host:Bool} AND tid != pid
    ) AS has_threads,
    (host, run, pid) GLOBAL IN (
        SELECT DISTINCT host, run, pid FROM thread_windows
        WHERE {windows:Bool} AND {on_victim_host:Bool} AND (
            (host, run, pid) GLOBAL IN (SELECT host, run, pid FROM victims)
            OR (host, run, comm, if(family = 0, pid, family)) GLOBAL IN (SELECT host, run, comm, root FROM victims))
    ) AS is_own
FROM disk_windows
WHERE {windows:Bool} AND {on_victim_host:Bool} AND (host, opens) IN {blocked:Array(Tuple(String, Int64))}
