-- The server's side of a request that left a host. Its place in the stream finds it whatever the clocks say.
WITH toUnixTimestamp64Nano(time) + began_offset_ns AS begins
SELECT *, begins FROM stall_windows
WHERE served_connection = {connection:UInt64} AND host != {client:String}
    AND time >= {from_time:String} AND time < {to_time:String}
ORDER BY served_sequence = {sequence:UInt32} DESC, abs(begins - {near:Int64}), time DESC
LIMIT 1 BY host, run, stall LIMIT 16
