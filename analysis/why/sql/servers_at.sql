-- The other hosts that have answered requests at an address.
SELECT host, argMax((pid, comm, cgroup), count) AS server FROM request_windows
WHERE role = 'server' AND endpoint = {endpoint:String} AND host != {client:String}
    AND time >= {from_time:String} AND time < {to_time:String}
GROUP BY host ORDER BY host LIMIT 2
