-- What the sources of overlapping.sql have in common.

-- name: near
host IN {wanted_hosts:Array(String)} AND time >= {from_time:String} AND time <= {to_time:String}
-- name: of_processes
(host, run, pid) IN {processes:Array(Tuple(String, UInt64, UInt32))}
