-- The requests that one program had answered at one endpoint in one window, as client or as server.
-- A client's lasts from its send until the answer arrives; a server's, from its arrival until the first send.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run
    pid,  -- one of the program's processes, in the host's initial namespace
    comm,  -- the name of those processes
    cgroup,  -- their cgroup path, which names the service
    role,  -- client or server
    endpoint,  -- the server's address and port, or its Unix socket's path; with --redact, only the port
    count,  -- requests that were answered in the window
    total_ns,  -- their summed lengths
    longest_ns,  -- the longest
    arrayMap(b -> toUInt64(ceil((4 + b % 4) * exp2(intDiv(b, 4)) / 4)), `lengths.bucket`)
    AS bucket_from_ns,  -- where each bucket of their histogram begins; it is at most a quarter wide
    `lengths.count` AS bucket_count,  -- how many fell into each
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM request_windows
