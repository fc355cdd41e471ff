-- The stall of a server's own that covered the most of a span.
WITH toUnixTimestamp64Nano(time) + began_offset_ns AS begins,
    least(begins + toInt64(span_ns), {closes:Int64}) - greatest(begins, {opens:Int64}) AS shared
SELECT *, begins, shared FROM stall_windows
WHERE host = {server:String} AND time >= {from_time:String} AND time < {to_time:String} AND role = ''
    AND (stalled OR resource_kind = 'stopped') AND shared > 0
    AND (pid = {server_pid:UInt32} OR (comm = {server_comm:String} AND cgroup = {server_cgroup:String}))
ORDER BY shared DESC, time DESC LIMIT 1
