-- One process on one disk in one window. A request counts in the window in which it completes, to within
-- about 50 ms. Writeback is charged to the process that last dirtied the file. A window keeps the 64 rows
-- with the most flight_ns, and folds the rest into one for each disk.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; several windows' if the collector was late
    run,  -- the collector run
    device,  -- the kernel's name for the whole disk, such as vda
    nullIf(pid, 0) AS pid,  -- in the host's initial namespace; null for unknown owners and the folded rest
    comm,  -- the process's name
    cgroup,  -- the cgroup path of the thread that asked; empty if not recorded
    kernel_thread,  -- whether it is a kernel thread
    requests,  -- requests completed, after merging; discards and cache flushes too
    bytes,  -- bytes read and written
    written_bytes,  -- those of them that were written
    flight_ns,  -- the requests' summed time from creation to completion; overlapping ones each count
    longest_ns,  -- the longest of those times
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM disk_windows
