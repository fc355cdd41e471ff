-- What the sources of overlapping.sql have in common.

-- name: near
host IN {wanted_hosts:Array(String)} AND time >= {from_time:String} AND time <= {to_time:String}
-- name: of_processes
(host, run, pid) IN {processes:Array(Tuple(String, UInt64, UInt32))}

-- name: during
-- One host's windows that overlap a span.
{lately:Bool} AND toUnixTimestamp64Nano(time) + toInt64(window_ns) > {opens:Int64}
-- name: lately
host = {there:String} AND time >= {earlier_time:String} AND time < {closes_time:String}
-- name: within_spans
arrayExists(span -> toUnixTimestamp64Nano(time) < span.2 AND toUnixTimestamp64Nano(time) + toInt64(window_ns) > span.1,
    {spans:Array(Tuple(Int64, Int64))})
